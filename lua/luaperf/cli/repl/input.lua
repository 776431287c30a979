--- Reads the REPL's lines: with editing, history and completion on a terminal that has lua-readline.
local core = require "luaperf.core"

local M = {}

---@class luaperf.Input
---@field read fun(prompt: string): string|false|nil A line; false after Ctrl-C; nil at the end.
---@field close fun()

---@param interactive boolean
---@return luaperf.Input
local function plain(interactive)
  local input = { close = function() end }
  function input.read(prompt)
    io.stdout:write(interactive and prompt or ""):flush()
    local line = io.stdin:read("l")
    if core.caught_signal(true) then
      return false
    end
    return line
  end
  return input
end

--- In mid-line, handler_remove would restore the terminal through a stream that it has just freed.
---@param readline table
local function drop_line(readline)
  if readline.sigcleanup then
    readline.sigcleanup()
  end
  core.restore_terminal(package.searchpath("C-readline", package.cpath) or "")
  readline.handler_remove()
end

--- It takes a character at a time, so that Ctrl-C can drop the line.
---@param readline table
---@param complete fun(line: string, word: string): string[]
---@return luaperf.Input
local function editing(readline, complete)
  local home, input, previous = os.getenv("HOME"), {}, nil
  local history = home and home .. "/.luaperf_history"
  readline.set_options({
    histfile = history and core.check_replaceable(history) and history or "",
    keeplines = 1000,
  })
  readline.set_readline_name("luaperf")
  readline.set_complete_function(function(line, from, to)
    readline.set_completion_append_character("")
    return complete(line:sub(1, to - 1), line:sub(from, to - 1))
  end)
  function input.read(prompt)
    local done, line = false, nil
    io.stdout:flush()
    readline.handler_install(prompt, function(entered)
      done, line = true, entered
      readline.handler_remove()
    end)
    while not done do
      if core.caught_signal(true) then
        drop_line(readline)
        return false
      elseif core.wait_readable(0, core.now() + 100000000) then
        readline.read_char()
      end
    end
    if line and line:find("%S") and line ~= previous then
      readline.add_history(line)
      previous = line
    end
    return line
  end
  input.close = readline.save_history
  return input
end

---@param complete fun(line: string, word: string): string[]
---@return luaperf.Input
function M.open(complete)
  local interactive = core.terminal_columns(0) ~= nil
  if interactive then
    local installed, readline = pcall(require, "readline")
    if installed and readline.handler_install then
      return editing(readline, complete)
    end
  end
  return plain(interactive)
end

return M
