--- Turns other tools' results into run files, which the caller must then check. A tool is recognised by
--- the contents of its file. To add a tool, write a reader in this folder and put it in READERS.
---
--- A run file is luaperf's own JSON of results, which docs/formats.md describes.
local cases = require "luaperf.results.import.cases"
local errors = require "luaperf.util.errors"

local M = {}

--- Rows that come without the id of a run get one made of this prefix and a digest of their file. So a
--- file that is merged twice counts once.
M.ID_PREFIX = "file-"

--- Returns whether an entry's rows came from another tool.
---@param entry luaperf.Entry
---@return boolean
function M.is_imported(entry)
  local first = entry.results[1]
  return first ~= nil and first.run:sub(1, #M.ID_PREFIX) == M.ID_PREFIX
end

--- Returns whether it is known which way a metric of an entry is better.
---@param entry luaperf.Entry
---@param metric string
---@return boolean
function M.has_direction(entry, metric)
  return (entry.better or {})[metric] ~= "unknown"
end

--- Returns how to state the direction of a metric.
---@param metric string
---@return string
function M.direction_remedy(metric)
  local words = "say which way is better with --better %s=higher or =lower, or with 'better' in .luaperf.lua"
  return words:format(metric)
end

--- A reader has one of the two functions. Each returns nil for what is not its tool's.
---@class luaperf.Reader
---@field TOOL string The tool's name.
---@field from_json? fun(document: table, source: string): luaperf.Imported?
---@field from_text? fun(text: string): luaperf.Imported?

--- The first reader that recognises a file reads it.
---@type luaperf.Reader[]
local READERS = {
  (require "luaperf.results.import.hyperfine"),
  (require "luaperf.results.import.r8"),
  (require "luaperf.results.import.google"),
  (require "luaperf.results.import.go"),
}

--- Returns the run that a JSON document holds. Raises if no reader recognises it.
---@param document any
---@param source string The name of its file.
---@return table run
function M.from_json(document, source)
  local tools = {}
  for _, reader in ipairs(READERS) do
    if reader.from_json then
      local imported = type(document) == "table" and reader.from_json(document, source)
      if imported then
        return cases.to_run(imported)
      end
      table.insert(tools, reader.TOOL)
    end
  end
  local last = table.remove(tools)
  local message = "not a luaperf run file (it has no 'format'), nor results of %s or %s"
  return errors.fail(message, table.concat(tools, ", "), last)
end

--- Returns the run that a text holds, or nil if no reader recognises it.
---@param text string
---@return table? run
function M.from_text(text)
  for _, reader in ipairs(READERS) do
    local imported = reader.from_text and reader.from_text(text)
    if imported then
      return cases.to_run(imported)
    end
  end
  return nil
end

return M
