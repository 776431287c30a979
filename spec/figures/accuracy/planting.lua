-- Makes two versions of a real library. In the second, lines have moved, and one function may be slower.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local subprocess = require "luaperf.util.subprocess"
local text = require "luaperf.util.text"

local M = {}

-- Debian installs luacheck only for Lua 5.1, although it runs on 5.4.
local SEARCH_PATH = package.path .. ";/usr/share/lua/5.1/?.lua"

-- `workload` is the text of a module that returns the function to measure.
M.LIBRARIES = {
  {
    name = "dkjson",
    modules = { "dkjson" },
    workload = [[
      local json = require "dkjson"
      local records = {}
      for i = 1, 20 do
        records[i] = { id = i, name = 'a "record" ' .. i, score = i / 8, tags = { "new", "open" }, done = i % 2 == 0 }
      end
      return function()
        local decoded = json.decode(json.encode(records))
        return decoded
      end]],
  },
  {
    name = "luacheck's parser",
    modules = {
      "luacheck.parser",
      "luacheck.lexer",
      "luacheck.decoder",
      "luacheck.unicode",
      "luacheck.utils",
    },
    also_needed = { "luacheck.unicode_printability_boundaries" },
    workload = [[
      local decoder = require "luacheck.decoder"
      local parser = require "luacheck.parser"
      local code = assert(io.open("input.txt")):read("a")
      return function()
        local tree = parser.parse(decoder.decode(code))
        return tree
      end]],
    input = "lua/luaperf/util/tables.lua",
  },
}

-- Returns the text of each file of a library, by its path in a version. Returns nil if it is not installed.
function M.files(library)
  local files =
    { ["workload.lua"] = library.workload, ["input.txt"] = library.input and fs.read(library.input) }
  for _, modules in ipairs({ library.modules, library.also_needed }) do
    for _, name in ipairs(modules) do
      local path = package.searchpath(name, SEARCH_PATH)
      if not path then
        return nil
      end
      files[name:gsub("%.", "/") .. ".lua"] = fs.read(path)
    end
  end
  return files
end

function M.write(directory, files)
  for path, contents in pairs(files) do
    assert(subprocess.capture({ "mkdir", "-p", fs.directory_of(directory .. "/" .. path) }))
    assert(core.replace_file(directory .. "/" .. path, contents))
  end
end

local function lines_of(source)
  local lines = {}
  for line in source:gmatch("([^\n]*)\n?") do
    table.insert(lines, line)
  end
  return lines
end

-- Loads the workload from the texts, apart from the modules of this process.
local function load_workload(files)
  local loaded = {}
  local environment = setmetatable({}, { __index = _G })
  environment.io = setmetatable({
    open = function(path)
      return {
        read = function()
          return files[path]
        end,
      }
    end,
  }, { __index = io })
  function environment.require(name)
    local path = name:gsub("%.", "/") .. ".lua"
    if files[path] and not loaded[name] then
      loaded[name] = assert(load(files[path], "@" .. path, "t", environment))(name)
    end
    return loaded[name] or require(name)
  end
  return environment.require("workload")
end

-- Returns the library's functions that the workload calls, each with its `path`, `line` and number of `calls`.
-- A function is left out unless its body begins on the line after `function`.
local function called_functions(files, workload)
  local by_place = {}
  debug.sethook(function()
    local info = debug.getinfo(2, "S")
    local path = info.source:sub(2)
    if files[path] and path ~= "workload.lua" then
      local place = path .. ":" .. info.linedefined
      by_place[place] = by_place[place] or { path = path, line = info.linedefined, calls = 0 }
      by_place[place].calls = by_place[place].calls + 1
    end
  end, "c")
  workload()
  debug.sethook()
  local functions = {}
  for _, place in ipairs(text.keys(by_place)) do
    local fn = by_place[place]
    if lines_of(files[fn.path])[fn.line]:find("function[^()]*%b()%s*$") then
      table.insert(functions, fn)
    end
  end
  return functions
end

-- Returns the files with a loop at the start of a function.
local function with_loop(files, fn, iterations)
  local lines = lines_of(files[fn.path])
  local loop = "  do local planted = 0 for i = 1, %d do planted = planted + i end end"
  table.insert(lines, fn.line + 1, loop:format(iterations))
  local changed = {}
  for path, source in pairs(files) do
    changed[path] = path == fn.path and table.concat(lines, "\n") or source
  end
  return changed
end

-- Returns how much longer one version's workload takes than another's, as a share.
local function slowdown(changed, original)
  return harness.interleave(load_workload(changed), load_workload(original), 100) - 1
end

-- Makes a random function slower, by about `share` of the workload's time or by the least that a loop can.
-- Returns the new files, and the function.
function M.plant(files, share, uniform)
  local workload = load_workload(files)
  workload()
  local functions = called_functions(files, workload)
  local fn = functions[1 + math.floor(uniform() * #functions)]
  -- A large slowdown is easy to measure, and is then scaled down.
  local iterations = 16
  local measured = slowdown(with_loop(files, fn, iterations), files)
  while measured < 0.5 do
    iterations = math.ceil(iterations / math.max(measured, 0.05))
    measured = slowdown(with_loop(files, fn, iterations), files)
  end
  return with_loop(files, fn, math.ceil(iterations * share / measured)), fn
end

-- Returns the files with comments put at the top and before some functions, and for each path, the new number
-- of each line.
function M.move_lines(files, uniform)
  local moved = {}
  local numbers = {}
  for path, source in pairs(files) do
    local lines = {}
    numbers[path] = {}
    for number, line in ipairs(lines_of(source)) do
      local can_move = path:find("%.lua$") and (number == 1 or line:find("^local function "))
      for _ = 1, can_move and math.floor(uniform() * 4) + 1 or 0 do
        table.insert(lines, "-- This line moves the ones below it.")
      end
      table.insert(lines, line)
      numbers[path][number] = #lines
    end
    moved[path] = path:find("%.lua$") and table.concat(lines, "\n") or source
  end
  return moved, numbers
end

return M
