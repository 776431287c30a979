--- Checks that a command ran its version's own program. A program on PATH is an installed copy, just
--- as a module on LUA_PATH is. Only the command's words are seen, and not what the program then loads.
---
--- A tree is the files of one version (trees.lua). Code is foreign if it is the project's, but came from
--- outside the tree that is measured.
local core = require "luaperf.core"
local lua_version = require "luaperf.util.lua_version"
local paths = require "luaperf.bench.versions.paths"
local search_paths = require "luaperf.bench.versions.search_path"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.results.warnings"

local M = {}

--- A file with one of these extensions is code, even if it is not executable.
local SCRIPTS = tables.set({ "lua", "luac", "tl", "fnl", "moon", "sh", "py", "pl", "rb", "js", "mjs" })

local LUA_VARIABLES =
  { lua_version.variable("LUA_PATH"), "LUA_PATH", lua_version.variable("LUA_CPATH"), "LUA_CPATH" }

---@class luaperf.CommandWord
---@field text string
---@field is_program boolean It starts a command, so it is looked up on PATH unless it has a slash.

--- Splits a command into words. A line for the shell is split roughly, with no regard for quotes.
---@param argv string[]
---@return luaperf.CommandWord[]
local function words_of(argv)
  local words = {}
  if argv[1] ~= "sh" or argv[2] ~= "-c" or not argv[3] then
    for i, word in ipairs(argv) do
      words[i] = { text = word, is_program = i == 1 }
    end
    return words
  end
  for command in argv[3]:gmatch("[^;&|()`\n]+") do
    local is_first = true
    for word in command:gsub("%$PWD/", "./"):gmatch("[^%s<>'\"]+") do
      local is_prefix = word == "exec" or word == "env" or word:find("^[%w_]+=")
      if not (is_first and is_prefix) then
        table.insert(words, { text = word, is_program = is_first })
        is_first = false
      end
    end
  end
  return words
end

--- Returns whether a word is a program that is looked up on PATH.
---@param word luaperf.CommandWord
---@return boolean
local function is_looked_up(word)
  return word.is_program and not word.text:find("/")
end

--- Returns the real path of the program or script that a word names, or nil if it names neither.
---@param word luaperf.CommandWord
---@param tree luaperf.Tree
---@return string?
local function code_named_by(word, tree)
  local file = word.text
  if is_looked_up(word) then
    file = subprocess.find_program(word.text) or ""
  end
  local path = paths.resolve(file, tree.directory)
  if core.file_kind(path) == "file" and (core.is_executable(path) or SCRIPTS[path:match("%.(%w+)$")]) then
    return path
  end
  return nil
end

--- Returns whether a real path is in another tree, and not among the rocks installed there.
---@param path string
---@param sources luaperf.Sources
---@return boolean
local function is_in_other_tree(path, sources)
  local search_path = sources.search_path
  local is_in_a_tree = search_path:owner(path) ~= nil and not search_paths.is_installed(path)
  return is_in_a_tree and not search_path:belongs_to(sources.tree, path)
end

--- Returns a warning if a Lua program would find another tree's modules through the environment.
---@param sources luaperf.Sources
---@return luaperf.Warning?
local function check_environment(sources)
  for _, variable in ipairs(LUA_VARIABLES) do
    for _, directory in ipairs(search_paths.absolute_directories(os.getenv(variable) or "")) do
      if is_in_other_tree(paths.resolve(directory), sources) then
        local values = { version = sources.tree.label, variable = variable, directory = directory }
        return warnings.new("foreign_search_path", values)
      end
    end
  end
  return nil
end

--- Returns whether a file is a Lua interpreter or a Lua script, going by its name or its "#!" line.
---@param path string
---@return boolean
local function runs_lua(path)
  if path:find("%.lua$") or path:find("/lua[%d.]*$") then
    return true
  end
  local file <close> = io.open(path, "rb")
  local start = file and file:read(128) or ""
  return start:find("^#![^\n]*lua") ~= nil
end

--- Returns where the code that a command names came from.
---@param argv string[]
---@param sources luaperf.Sources Those of the tree in which it ran.
---@return luaperf.Origin
function M.inspect(argv, sources)
  local tree = sources.tree
  ---@type luaperf.Origin
  local origin = { own = {}, uses_outside_code = true }
  for _, word in ipairs(words_of(argv)) do
    local path = code_named_by(word, tree)
    if path then
      -- A program is foreign if it is in another tree, or came from PATH while this tree has one of its name.
      if sources.search_path:belongs_to(tree, path) then
        table.insert(origin.own, path)
      elseif is_in_other_tree(path, sources) or (is_looked_up(word) and sources:of_program(word.text)) then
        local values = { version = tree.label, program = word.text, file = path }
        origin.foreign = origin.foreign or warnings.new("foreign_program", values)
      end
      if runs_lua(path) then
        origin.foreign = origin.foreign or check_environment(sources)
      end
    end
  end
  return origin
end

return M
