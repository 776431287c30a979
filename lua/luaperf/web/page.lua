--- Builds a page as a single HTML file, from its data and the markup, styles and scripts in the folders beside this file.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"

local M = {}

--- The name of a file's chunk is "@" and its path.
local THIS_FILE = debug.getinfo(1, "S").source:sub(2)
local DIRECTORY = fs.directory_of(fs.absolute(THIS_FILE))

--- `build` replaces each word that starts with a dollar sign.
local SKELETON = [[
<!doctype html>
<html lang="en" data-format="$format">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>$title · luaperf</title>
<style>
$style</style>
</head>
<body>
$body<div id="tip" hidden></div>
<script type="application/json" id="data">$data</script>
<script type="module">
$script</script>
</body>
</html>
]]

---@param path string A folder and a file, such as "common/kit.js".
---@return string
local function read(path)
  return (errors.must(fs.read(DIRECTORY .. "/" .. path)))
end

--- Returns the path of a file that another imports, as "./name" or as "../folder/name".
---@param importer string
---@param relative string
---@return string
local function imported_path(importer, relative)
  return relative:match("^%.%./(.*)") or fs.directory_of(importer) .. relative:sub(2)
end

--- Returns a script with each import replaced by the script that it names, unless that is included already.
--- The scripts then share one scope, so their top-level names must differ.
---@param path string
---@param included table<string, boolean> The scripts that the page has so far. This adds to it.
---@return string
local function bundle(path, included)
  if included[path] then
    return ""
  end
  included[path] = true
  local source = "\n" .. read(path)
  source = source:gsub("\nexport ", "\n")
  source = source:gsub('\nimport %b{} from "([%w_./]+)";', function(relative)
    return bundle(imported_path(path, relative), included)
  end)
  return source
end

--- Returns a style sheet with each import replaced by the sheet that it names.
---@param path string
---@return string
local function bundle_styles(path)
  return (
    read(path):gsub('@import "([%w_./]+)";', function(relative)
      return bundle_styles(imported_path(path, relative))
    end)
  )
end

--- Makes JSON safe inside a script element, which "</script" would end.
--- A "<" can only be in a string, where an escape means the same.
---@param json string
---@return string
local function escape_json(json)
  -- The data may be many megabytes, and a search is much quicker than a substitution.
  if not json:find("<", 1, true) then
    return json
  end
  return (json:gsub("<", "\\u003c"))
end

---@param name "viewer"|"report"|"profile" The page's folder, and the stem of its three main files.
---@param title string
---@param json string The page's data, which its script gets from `embedded()`.
---@return string html
function M.build(name, title, json)
  local stem = name .. "/" .. name
  local html = SKELETON:gsub("%$(%l+)", {
    title = core.utf8(title):gsub("[<&]", { ["<"] = "&lt;", ["&"] = "&amp;" }),
    format = format_version.CURRENT,
    style = read("common/base.css") .. bundle_styles(stem .. ".css"),
    body = read(stem .. ".html"),
    data = escape_json(json),
    script = bundle("common/header.js", {}) .. bundle(stem .. ".js", {}),
  })
  return html
end

return M
