--- Puts a page together as one file: its markup, styles and scripts from this directory, and its data.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"

local M = {}

local DIRECTORY = fs.directory_of(fs.absolute(select(2, ...) or "."))

local SKELETON = [[
<!doctype html>
<html lang="en">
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

--- A module after those that it imports. They share one scope, so their top-level names must differ.
---@param name string
---@param seen table<string, boolean>
---@return string
local function bundle(name, seen)
  if seen[name] then
    return ""
  end
  seen[name] = true
  local source = ("\n" .. read(name))
    :gsub("\nexport ", "\n")
    :gsub('\nimport %b{} from "%./([%w.]+)";', function(other)
      return bundle(other, seen)
    end)
  return source
end

---@param name "viewer"|"dashboard"
---@param title string
---@param json string
---@return string html
function M.build(name, title, json)
  local html = SKELETON:gsub("%$(%l+)", {
    title = core.utf8(title):gsub("[<&]", { ["<"] = "&lt;", ["&"] = "&amp;" }),
    style = read("base.css") .. read(name .. ".css"),
    body = read(name .. ".html"),
    -- In JSON it can only be in a string, and there "</script" would end the element.
    data = json:find("<", 1, true) and json:gsub("<", "\\u003c") or json,
    script = bundle(name .. ".js", {}),
  })
  return html
end

return M
