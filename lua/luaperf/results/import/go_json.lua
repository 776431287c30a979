--- Takes the text that `go test` printed out of the events of `go test -json`. It runs in the tool.
---
--- Each event is a line of JSON. A line of the text may come in several events, and the events of packages that
--- run at the same time are mixed.
local errors = require "luaperf.util.errors"
local json = require "luaperf.util.json"
local tables = require "luaperf.util.tables"

local M = {}

local ACTIONS_THAT_END = tables.set({ "pass", "fail", "skip" })

--- What one run of a package printed. A line that is no event is a stretch by itself.
---@class luaperf.GoStretch
---@field name string? The package's.
---@field pieces { text: string, place: integer }[] A place is the number of a line of the file.
---@field start integer? The place of its event "start", until it has ended.

--- Returns whether a text may have events of `go test -json`, however they are laid out.
---@param text string
---@return boolean
function M.has_events(text)
  return text:find('"Action"%s*:%s*"output"') ~= nil
end

--- Returns the event on a line, or nil if it has none. Raises if it has a damaged one, which may have been a result.
---@param line string
---@param place integer
---@return { Action: string, Package: any, ImportPath: any, Test: any, Output: any }?
local function event_on(line, place)
  local starts_as_event = line:find('^%s*{%s*"') ~= nil
  if not starts_as_event and not line:find('{"Time":".*"Action":"') then
    return nil
  end
  local is_json, decoded = pcall(json.decode, line)
  if not is_json then
    errors.fail("line %d is not one whole event of `go test -json` (%s)", place, decoded)
  end
  return type(decoded.Action) == "string" and decoded or nil
end

--- Sorts what the events hold by the run that printed it.
---@param lines string[]
---@return luaperf.GoStretch[]
local function stretches_of(lines)
  local stretches = {}
  local running = {}
  for place, line in ipairs(lines) do
    local event = event_on(line, place)
    if event then
      local package = tostring(event.Package or event.ImportPath or "")
      if not running[package] or event.Action == "start" then
        running[package] = { name = package, pieces = {}, start = event.Action == "start" and place or nil }
        table.insert(stretches, running[package])
      end
      local stretch = running[package]
      if type(event.Output) == "string" then
        table.insert(stretch.pieces, { text = event.Output, place = place })
      elseif ACTIONS_THAT_END[event.Action] and not event.Test then
        stretch.start = nil
        running[package] = nil
      end
    else
      table.insert(stretches, { pieces = { { text = line, place = place } } })
    end
  end
  return stretches
end

--- Returns the lines of the text, one package after another.
---@param lines string[] Those of the file.
---@return string[] lines
---@return integer[] places For each, the line of the file on which it ends.
function M.unwrap(lines)
  local unwrapped, places = {}, {}
  local function add(line, place)
    table.insert(unwrapped, line)
    table.insert(places, place)
  end
  for _, stretch in ipairs(stretches_of(lines)) do
    local unfinished = ""
    for _, piece in ipairs(stretch.pieces) do
      for part, line_end in piece.text:gmatch("([^\r\n]*)(\r?\n?)") do
        unfinished = unfinished .. part
        if line_end ~= "" then
          add(unfinished, piece.place)
          unfinished = ""
        end
      end
    end
    if unfinished ~= "" then
      add(unfinished, stretch.pieces[#stretch.pieces].place)
    end
    if stretch.start then
      -- This is how Go itself says that a package failed.
      add(("FAIL\t%s [its events have no end]"):format(stretch.name), stretch.start)
    end
  end
  return unwrapped, places
end

return M
