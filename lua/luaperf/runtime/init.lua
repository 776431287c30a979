--- Finds out which Lua a program is, and whether the agent can run in it. This folder runs in the tool.
---
--- A runtime is a Lua in which specs are measured: an interpreter, or a host that embeds one. kinds.lua lists the kinds,
--- and interpreter.lua and worker.lua start them.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local interpreter = require "luaperf.runtime.interpreter"
local kinds = require "luaperf.runtime.kinds"
local lua_version = require "luaperf.util.lua_version"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local worker = require "luaperf.runtime.worker"

local M = {}

--- It is plain data.
---@class luaperf.Runtime
---@field name string Such as "LuaJIT 2.1". Results are kept apart by it.
---@field release string? Such as "5.1.5". The default runtime's is that of each worker's greeting.
---@field program string
---@field kind string The name of its luaperf.RuntimeKind.
---@field version string That of the language and of C modules, such as "5.1".
---@field compiles boolean? It is LuaJIT, or embeds it.
---@field is_default boolean? Nobody chose it.

--- The Lua that the tool itself runs on.
---@type luaperf.Runtime
M.OWN = { name = _VERSION, program = "", kind = "plain", version = lua_version.NUMBER, is_default = true }

--- How long a program has to say what it is, and to greet.
local ANSWER_NS = 10000000000

--- No program that luaperf knows takes either of these for anything but the question. LÖVE opens a window for -v.
local QUESTIONS = { "--version", "-v" }

local SUPPORTED = "Lua 5.1 to 5.5, LuaJIT 2.1, Neovim, nginx with its Lua module, LÖVE and Tarantool"

--- A refusal quotes at most this much of what a program printed.
local MAX_QUOTED_BYTES = 400

--- Returns the start of all that has arrived on a channel, as one line.
---@param channel luaperf.Channel
---@return string
local function excerpt_of(channel)
  local printed = channel:read(0) or ""
  local cause = printed:gsub("\nstack traceback:.*", ""):gsub("%s+", " ")
  return cause:sub(1, MAX_QUOTED_BYTES):match("^ ?(.-) ?$")
end

--- Returns what a program prints for an option.
---@param program string
---@param option string
---@return string
local function ask(program, option)
  local ours <close>, theirs = errors.must(core.channel_pair())
  local _ <close> = theirs
  local options = { stdin = false, stdout = theirs, stderr = theirs, own_group = true }
  -- Neovim would start a log even for this.
  local process <close> =
    errors.must(core.spawn({ "env", "NVIM_LOG_FILE=/dev/null", program, option }, options))
  if not process:wait(core.now() + ANSWER_NS) then
    signals.check_interrupt()
    errors.fail("it did not answer %s", option)
  end
  return excerpt_of(ours)
end

--- Returns a runtime with all that its program's own words tell. Raises if they are of no kind that luaperf knows.
---@param program string
---@return luaperf.Runtime
local function recognize(program)
  local answers = {}
  for i, option in ipairs(QUESTIONS) do
    answers[i] = ask(program, option)
    for _, kind_name in ipairs(kinds.NAMES) do
      local described = kinds.get(kind_name).recognize(answers[i])
      if described then
        return tables.merge(described, { program = program, kind = kind_name })
      end
    end
  end
  local said = answers[2]:find("Lua") and answers[2] or answers[1]
  return errors.fail("it is none of %s; it calls itself '%s'", SUPPORTED, said:sub(1, 60))
end

--- Starts a worker, and returns its greeting. Raises with what the program printed if there is none.
---@param runtime luaperf.Runtime
---@return luaperf.Greeting
local function greeting_of(runtime)
  local ours <close>, theirs = errors.must(core.channel_pair())
  local _ <close> = theirs
  local function locate()
    return runtime.program
  end
  local failure, started =
    worker.try(worker.start, { runtime = runtime, timeout_ns = ANSWER_NS, locate = locate, output = theirs })
  if not failure then
    started:close()
    return started.greeting
  end
  local printed = excerpt_of(ours)
  if runtime.is_default then
    error(printed ~= "" and printed .. "\n" .. failure.message or failure.message, 0)
  elseif printed:find("[Dd]ynamic %a+ not %a+ed") or printed:find("undefined symbol: lua") then
    error("it cannot load C modules, and luaperf's agent is one; use a build that can", 0)
  end
  return errors.fail("luaperf's agent does not start in it: %s", printed ~= "" and printed or failure.message)
end

---@param word string
---@return luaperf.Runtime
local function examine(word)
  local program = word:find("/") and word or kinds.find_program(word)
  if not program then
    error("it is not on PATH; install it, or give its path", 0)
  elseif core.file_kind(program) ~= "file" or not core.is_executable(program) then
    error("there is no program at that path", 0)
  end
  local runtime = recognize(fs.absolute(program))
  local greeting = greeting_of(runtime)
  if greeting.is_openresty and not kinds.get(runtime.kind).is_host then
    runtime.name = "OpenResty " .. runtime.name
  end
  runtime.compiles = greeting.compiles
  return runtime
end

--- By all that decides which program a word names.
---@type table<string, luaperf.Runtime>
local known = {}

--- Returns the runtime that a program is, or nil and the reason why it cannot be one.
---@param word string The name of a program on PATH, or a path.
---@return luaperf.Runtime?
---@return string? refusal
function M.find(word)
  local key = table.concat({ word, os.getenv("PATH") or "", core.real_path(".") }, "\0")
  if not known[key] then
    local is_usable, result = pcall(examine, word)
    signals.check_interrupt()
    if not is_usable then
      return nil, ("cannot measure on '%s': %s"):format(word, result)
    end
    known[key] = result
  end
  return known[key]
end

--- Returns the runtime that is used if none is chosen. It has the tool's own version.
---@return luaperf.Runtime
function M.default()
  local program = interpreter.default_program()
  if not known[program] then
    local runtime = tables.merge(M.OWN, { program = program })
    if os.getenv("LUAPERF_LUA") and not interpreter.depends_on_directory(runtime) then
      runtime.name = greeting_of(runtime).version
    end
    known[program] = runtime
  end
  return known[program]
end

--- Returns the runtimes that a setting names, or the default one. Raises if one cannot be used.
---@param setting string|string[]|nil
---@return luaperf.Runtime[]
function M.all(setting)
  if not setting then
    return { M.default() }
  end
  local all = {}
  local by_name = {}
  for _, word in ipairs(tables.as_list(setting)) do
    local runtime = errors.must(M.find(word))
    local namesake = by_name[runtime.name]
    if not namesake then
      by_name[runtime.name] = runtime
      table.insert(all, runtime)
    elseif core.real_path(namesake.program) ~= core.real_path(runtime.program) then
      local message = "%s and %s are both %s, so their results could not be told apart; "
        .. "measure them in two runs, or as two targets that each name their own 'lua'"
      errors.fail(message, namesake.program, runtime.program, runtime.name)
    end
  end
  return all
end

--- Returns the runtime for which a tree itself is built. Any other gets a copy. The user's directory most likely holds
--- what was built for the tool's version, so that is preferred.
---@param setting string|string[]|nil
---@return luaperf.Runtime
function M.first_built(setting)
  local all = M.all(setting)
  for _, runtime in ipairs(all) do
    if runtime.name == _VERSION then
      return runtime
    end
  end
  return all[1]
end

--- What became of a program that has the usual name of a runtime.
---@class luaperf.InstalledRuntime
---@field program string Its name on PATH.
---@field name string? That of its runtime.
---@field release string?
---@field refusal string? Why it cannot be used.

--- Returns the runtimes on PATH that have one of the usual names.
---@return luaperf.InstalledRuntime[]
function M.installed()
  local installed = {}
  local seen = {}
  for _, word in ipairs(kinds.usual_programs()) do
    local path = core.real_path(kinds.find_program(word) or "")
    if path and not seen[path] then
      seen[path] = true
      local runtime, refusal = M.find(word)
      local facts = runtime and { name = runtime.name, release = runtime.release } or { refusal = refusal }
      table.insert(installed, tables.merge(facts, { program = word }))
    end
  end
  return installed
end

return M
