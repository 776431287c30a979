--- Whether a version really ran its own code. `require` falls back on any copy that is installed, and
--- then a change is not seen, or is filed under the wrong commit.
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

--- The file that `require` would find in one of some directories.
---@param directories string[]
---@param root string For those that are relative; they are left out if it is empty, and the others if not.
---@param name string
---@return string?
local function find(directories, root, name)
  for _, directory in ipairs(directories) do
    for _, ending in
      ipairs((directory:find("^/") ~= nil) == (root == "") and { ".lua", "/init.lua", ".so" } or {})
    do
      local path = core.real_path(("%s/%s/%s%s"):format(root, directory, name:gsub("%.", "/"), ending))
      if path then
        return path
      end
    end
  end
end

---@param contender luaperf.Contender
---@param loaded table<string, string>
---@param tree luaperf.Tree Where it ran.
---@param other luaperf.Tree The version that it is set against.
---@return string? stray In words, a module of the project that came from elsewhere.
---@return boolean own Some module came from the tree.
function M.inspect(contender, loaded, tree, other)
  local stray, own = nil, false
  for _, name in ipairs(text.keys(loaded)) do
    -- The helpers beside a spec, and what --path names outright, are meant to be shared.
    local path = loaded[name]
    local named = find(contender.modules, "", name) == path
      and find(contender.modules, tree.directory, name) ~= path
    local parent = loaded[name:match("^(.*)%.") or ""]
    local ours = other:holds(path)
      or find(contender.modules, other.directory, name)
      or parent and tree:holds(parent)
    own = own or tree:holds(path) and not named
    if ours and not (named or tree:holds(path) or stray) then
      local words =
        "%s DID NOT RUN ITS OWN '%s', but %s; build it with --build, or name its directory with --path"
      stray = words:format(tree.label, name, path)
    end
  end
  return stray, own
end

return M
