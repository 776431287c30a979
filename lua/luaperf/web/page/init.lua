--- Builds a page as a single HTML file, from its data and the markup, styles and scripts in this directory.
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
$body<script type="application/json" id="data">$data</script>
<script type="module">
$script</script>
</body>
</html>
]]

---@param name string
---@return string
local function read(name)
  return (errors.must(fs.read(DIRECTORY .. "/" .. name)))
end

--- Returns a script with each import replaced by the script that it names, unless that is included already.
--- The scripts then share one scope, so their top-level names must differ.
---@param name string
---@param included table<string, boolean> The scripts that the page has so far. This adds to it.
---@return string
local function bundle(name, included)
  if included[name] then
    return ""
  end
  included[name] = true
  local source = "\n" .. read(name)
  source = source:gsub("\nexport ", "\n")
  source = source:gsub('\nimport %b{} from "%./([%w_.]+)";', function(imported)
    return bundle(imported, included)
  end)
  return source
end

--- Returns a style sheet with each import replaced by the sheet that it names.
---@param name string
---@return string
local function bundle_styles(name)
  return (read(name):gsub('@import "%./([%w_.]+)";', bundle_styles))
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

---@param name "viewer"|"dashboard"|"profile"
---@param title string
---@param json string The page's data, which its script gets from `embedded()`.
---@return string html
function M.build(name, title, json)
  local html = SKELETON:gsub("%$(%l+)", {
    title = core.utf8(title):gsub("[<&]", { ["<"] = "&lt;", ["&"] = "&amp;" }),
    format = format_version.CURRENT,
    style = read("base.css") .. bundle_styles(name .. ".css"),
    body = read(name .. ".html"),
    data = escape_json(json),
    script = bundle(name .. ".js", {}),
  })
  return html
end

return M
