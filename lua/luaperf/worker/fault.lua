--- Gives an error in measured code its place in the spec file.
local M = {}

---@param problem any
---@return string
local function words_of(problem)
  if type(problem) == "table" and type(rawget(problem, "message")) == "string" then
    return problem.message
  end
  local printable, words = pcall(tostring, problem)
  return printable and words or "an error of type " .. type(problem)
end

-- A stack that overflowed is deep, and each look-up walks it from the top.
local MAX_LEVELS = 200

--- To be called from a message handler, while the failed code is still on the stack.
---@param problem any
---@param file string
---@param fallback_line integer For when no function of the file is running: after a tail call, say.
---@return string message "file:line: what happened"
function M.locate(problem, file, fallback_line)
  -- Lua lists some forty files that it tried.
  local words = words_of(problem):gsub(
    "(module '[^\n]*' not found):\n\t.*",
    "%1; if it must be built, add --build CMD, and if it is not in ., lua or src, --path DIR"
  )
  -- Lua shortens a long name at the front.
  local short = debug.getinfo(assert(load("", "@" .. file)), "S").short_src
  if words:sub(1, #short) == short and words:find("^:%d+:", #short + 1) then
    return file .. words:sub(#short + 1)
  end
  for level = 2, MAX_LEVELS do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif frame.source == "@" .. file then
      return ("%s:%d: %s"):format(file, frame.currentline, words)
    end
  end
  return ("%s:%d: %s"):format(file, fallback_line, words)
end

return M
