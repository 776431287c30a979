--- The formats in which a run can be written. The flags, the help and the library calls all read the list
--- below. Those for people are in report/run.lua, and those for programs in this folder.
local spelling = require "luaperf.agent.spelling"

local M = {}

--- What each file in this folder returns. `render` returns the whole output, with its last newline.
---@class luaperf.Format
---@field render fun(run: luaperf.Run): string

--- `name` is the value of --format, and the name of the file, but results/save.lua writes JSON, and report/run.lua
--- the formats that are `for_people`. Those show every warning, error and outcome in words, so the command need not
--- repeat them. `extensions` choose the format when only `-o FILE` is given. The first format is the default.
---@type { name: string, extensions: string[]?, for_people: boolean? }[]
local FORMATS = {
  { name = "table", for_people = true },
  { name = "json", extensions = { "json" } },
  { name = "csv", extensions = { "csv" } },
  { name = "markdown", extensions = { "md", "markdown" }, for_people = true },
  { name = "lines" },
  { name = "go" },
  { name = "github" },
}

---@type string[]
M.NAMES = {}

---@type table<string, boolean?>
M.FOR_PEOPLE = {}

---@type table<string, string>
local NAMES_BY_EXTENSION = {}

for i, format in ipairs(FORMATS) do
  M.NAMES[i] = format.name
  M.FOR_PEOPLE[format.name] = format.for_people
  for _, extension in ipairs(format.extensions or {}) do
    NAMES_BY_EXTENSION[extension] = format.name
  end
end

--- Returns the format that a file's extension asks for, or the default one.
---@param path string?
---@return string
function M.for_path(path)
  local extension = path and path:match("%.([^.]*)$")
  return NAMES_BY_EXTENSION[spelling.lower(extension or "")] or M.NAMES[1]
end

---@param run luaperf.Run
---@param name string One of M.NAMES.
---@param colour? boolean
---@param verbose? boolean A format for people then shows every figure. The others always do.
---@return string
function M.render(run, name, colour, verbose)
  if name == "json" then
    return require("luaperf.results.save").run(run)
  elseif M.FOR_PEOPLE[name] then
    return require("luaperf.report.run").render(run, name, colour, verbose)
  end
  ---@type luaperf.Format
  local format = require("luaperf.report.formats." .. name)
  return format.render(run)
end

return M
