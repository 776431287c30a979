--- Gives an error in measured code its place in the spec file. It runs in the process of that code.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"

local M = {}

--- No more levels of the stack are searched than this. A stack that overflowed is deep, and each look-up
--- walks it from the top.
local MAX_LEVELS = 200

--- When a module is not found, Lua lists some forty files that it tried. This advice replaces the list.
local MODULE_ADVICE = "; if it must be built, add --build CMD, and if it is not in ., lua or src, --path DIR"

--- Returns the words for a module that was not found. Lua says that too if it has no descriptor to open it with.
---@param lua_words string
---@return string
local function missing_module(lua_words)
  local has_descriptor = pcall(core.read_file, "/dev/null", 0)
  return lua_words
    .. (has_descriptor and MODULE_ADVICE or ": too many open files; close some, or raise `ulimit -n`")
end

--- Returns the message of an error value of any type.
---@param problem any
---@return string
local function message_of(problem)
  if type(problem) == "table" and type(rawget(problem, "message")) == "string" then
    return problem.message
  end
  local printable, message = pcall(tostring, problem)
  return printable and message or "an error of type " .. type(problem)
end

--- Returns the line on which the spec defines one of a case's functions, or else the benchmark's own line.
---@param case luaperf.Case
---@param target string
---@param step luaperf.SpecStep?
---@return integer
function M.line_of(case, target, step)
  if step == "run" and case.target_lines[target] then
    return case.target_lines[target]
  end
  return case.lines[step] or case.line
end

--- Returns an error as "file:line: what happened". Call it from a message handler, while the code that
--- failed is still on the stack.
---@param problem any
---@param file string
---@param fallback_line integer Is used if no function of the file is on the stack, as after a tail call.
---@return string
function M.locate(problem, file, fallback_line)
  local message = message_of(problem):gsub("(module '[^\n]*' not found):\n\t.*", missing_module)
  -- Some reports show only the first line, which must then have the cause.
  message = message:gsub("(error loading module '[^\n]*:)\n\t", "%1 ")
  -- The message may have a place in the file already, but Lua cuts the front off a long file name.
  local short_name = debug.getinfo(assert(dialect.load("", "@" .. file)), "S").short_src
  if message:sub(1, #short_name) == short_name and message:find("^:%d+:", #short_name + 1) then
    return file .. message:sub(#short_name + 1)
  end
  for level = 2, MAX_LEVELS do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif frame.source == "@" .. file then
      return ("%s:%d: %s"):format(file, frame.currentline, message)
    end
  end
  return ("%s:%d: %s"):format(file, fallback_line, message)
end

return M
