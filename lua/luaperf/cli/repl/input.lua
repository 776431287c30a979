--- Reads the REPL's lines. On a terminal, lua-readline adds editing, history and completion.
local core = require "luaperf.core"

local M = {}

local STDIN = 0
local HISTORY_LINES = 1000

--- The wait for a key looks for Ctrl-C this often.
local INTERRUPT_CHECK_NS = 100000000

--- `read` returns a line, false after Ctrl-C, or nil at the end of the input.
---@class luaperf.ReplInput
---@field read fun(prompt: string): string|false|nil
---@field close fun()

--- Returns an input that reads whole lines, with no editing.
---@param interactive boolean If true, prompts are shown.
---@return luaperf.ReplInput
local function plain_input(interactive)
  local input = { close = function() end }
  function input.read(prompt)
    if interactive then
      io.stdout:write(prompt)
    end
    io.stdout:flush()
    local line = io.stdin:read("l")
    if core.caught_signal(true) then
      return false
    end
    return line
  end
  return input
end

--- Abandons the line that is being edited. The terminal is restored first, because in mid-line
--- handler_remove would do that through a stream that it has just freed.
---@param readline table
local function drop_line(readline)
  if readline.sigcleanup then
    readline.sigcleanup()
  end
  core.restore_terminal(package.searchpath("C-readline", package.cpath) or "")
  readline.handler_remove()
end

--- Returns the file that keeps the history, or "" if there is none that can be written.
---@return string
local function history_file()
  local home = os.getenv("HOME")
  local path = home and home .. "/.luaperf_history"
  if path and core.check_replaceable(path) then
    return path
  end
  return ""
end

--- Returns an input that uses readline. It reads a character at a time, so that Ctrl-C can drop the line.
---@param readline table
---@param complete fun(line: string, word: string): string[]
---@return luaperf.ReplInput
local function editing_input(readline, complete)
  readline.set_options({ histfile = history_file(), keeplines = HISTORY_LINES })
  readline.set_readline_name("luaperf")
  readline.set_complete_function(function(line, from, to)
    readline.set_completion_append_character("")
    return complete(line:sub(1, to - 1), line:sub(from, to - 1))
  end)
  local input = { close = readline.save_history }
  local previous
  function input.read(prompt)
    local done = false
    local line
    io.stdout:flush()
    readline.handler_install(prompt, function(entered)
      done = true
      line = entered
      readline.handler_remove()
    end)
    while not done do
      if core.caught_signal(true) then
        drop_line(readline)
        return false
      elseif core.wait_readable(STDIN, core.now() + INTERRUPT_CHECK_NS) then
        readline.read_char()
      end
    end
    if line and line:find("%S") and line ~= previous then
      readline.add_history(line)
      previous = line
    end
    return line
  end
  return input
end

--- Returns the best input that standard input and the installed modules allow.
---@param complete fun(line: string, word: string): string[]
---@return luaperf.ReplInput
function M.open(complete)
  local interactive = core.terminal_columns(STDIN) ~= nil
  if interactive then
    local installed, readline = pcall(require, "readline")
    if installed and readline.handler_install then
      return editing_input(readline, complete)
    end
  end
  return plain_input(interactive)
end

return M
