--- Takes the whole terminal for a view that is drawn again and again, and puts it back as it was. It lets go of the
--- terminal while this process is stopped or in the background.
local core = require "luaperf.core"

local M = {}

local STDOUT = 1

local CTRL_Z = "\26"

--- These change to the second screen, hide the cursor and keep long lines from wrapping, and undo that.
local ENTER = "\27[?1049h\27[?25l\27[?7l"
local LEAVE = "\27[?7h\27[?25h\27[?1049l"

local ERASE_ROW = "\27[%d;1H\27[K"

---@class luaperf.Screen
---@field private keyboard luaperf.Keyboard? It is absent while the terminal is not this process's.
---@field private drawn_size string? The terminal's size when it was last drawn.
local Screen = {}
Screen.__index = Screen

--- Returns whether standard output is a terminal on which a view can be drawn.
---@return boolean
function M.is_possible()
  local keyboard <close> = core.terminal_columns(STDOUT) and os.getenv("TERM") ~= "dumb" and core.keyboard()
  return keyboard and true or false
end

--- Returns a screen, which takes the terminal at its first `poll`.
---@return luaperf.Screen
function M.new()
  return setmetatable({}, Screen)
end

--- Puts the terminal back.
function Screen:close()
  if self.keyboard then
    core.write(STDOUT, LEAVE)
    self.keyboard:close()
    self.keyboard = nil
    self.drawn_size = nil
  end
end
Screen.__close = Screen.close

---@return integer columns
---@return integer rows
function M.size()
  local columns, rows = core.terminal_columns(STDOUT)
  return columns or 1, rows or 1
end

--- Returns the keys that have been typed, and whether the view must be drawn again. Call it often.
---@return string keys
---@return boolean is_stale
function Screen:poll()
  if not self.keyboard then
    self.keyboard = core.keyboard()
    if not self.keyboard then
      return "", false
    end
    core.write(STDOUT, ENTER)
  end
  local keys = self.keyboard:read()
  if keys and not keys:find(CTRL_Z) then
    return keys, self.drawn_size ~= table.concat({ M.size() }, " ")
  end
  self:close()
  if keys then
    core.suspend_job()
  end
  return "", false
end

--- Replaces all that the screen shows.
---@param render fun(columns: integer, rows: integer): string[] Returns printable lines.
function Screen:draw(render)
  if not self.keyboard then
    return
  end
  local columns, rows = M.size()
  local lines = render(columns, rows)
  local parts = {}
  for row = 1, rows do
    parts[row] = ERASE_ROW:format(row) .. (lines[row] or "")
  end
  core.write(STDOUT, table.concat(parts))
  self.drawn_size = table.concat({ columns, rows }, " ")
end

return M
