-- How often the line that keeps LuaJIT from compiling is first in a profile's list, on dkjson and on argparse.
local cjson = require "cjson"
local fs = require "luaperf.util.fs"
local programs = require "luaperf.agent.programs"
local support = require "spec.support"

local TRIALS = 20

-- Each of `loops` is the first line of a loop that the workload turns often. The construct is planted after it.
local LIBRARIES = {
  {
    module = "dkjson",
    loops = {
      "  while true do\n    local nextpos = strfind",
      "  while true do\n    pos = scanwhite",
      '  while true do\n    pos = strfind (str, "%S"',
    },
    workload = [[
      local records = {}
      for i = 1, 50 do records[i] = { id = i, name = "record " .. i, tags = { "a", "b\n" }, score = i / 8 } end
      local document = library.encode(records)
      local function work() library.decode(document) end]],
  },
  {
    module = "argparse",
    loops = { "   for _, arg in ipairs(args) do\n      local plain" },
    workload = [[
      local parser = library("program")
      parser:flag("-v --verbose"):count("*")
      parser:option("-I --include"):count("*")
      parser:argument("files"):args("*")
      local words = {}
      for i = 1, 300 do words[i] = ({ "-v", "--include=lib", "file" })[i % 3 + 1] end
      local function work() parser:parse(words) end]],
  },
}

-- One closure shares no variable, and the other does.
local CONSTRUCTS = {
  "planted = function() return 1 end",
  "do local shared = 1 planted = function() return shared end end",
}

local SCRIPT = [[
local library = dofile("library.lua")
%s
local stop = os.clock() + 0.5
repeat work() until os.clock() > stop]]

-- Returns the text of a library with a construct in a loop, and the construct's line.
local function planted(text, loop, construct)
  local loop_at = assert(text:find(loop, 1, true), "the library no longer has the loop")
  local line_end = text:find("\n", loop_at, true)
  local before = text:sub(1, line_end)
  return before .. construct .. text:sub(line_end), select(2, before:gsub("\n", "")) + 1
end

local function measure()
  if not programs.find("luajit") then
    return nil, "install luajit"
  end
  local plantings = {}
  for _, library in ipairs(LIBRARIES) do
    local path = package.searchpath(library.module, package.path)
    if not path then
      return nil, "install lua-" .. library.module
    end
    for _, loop in ipairs(library.loops) do
      for _, construct in ipairs(CONSTRUCTS) do
        table.insert(plantings, { library, planted(fs.read(path), loop, construct) })
      end
    end
  end
  local misses = {}
  support.isolated(function()
    for trial = 1, TRIALS do
      local library, text, line = table.unpack(plantings[-trial % #plantings + 1])
      support.write("library.lua", text)
      support.write("script.lua", SCRIPT:format(library.workload))
      support.output(support.command .. " profile --lua luajit script.lua -o profile.json")
      local first = cjson.decode(support.read("profile.json")).jit[1] or { line = 0 }
      if first.source ~= "library.lua" or first.line ~= line then
        table.insert(misses, ("; %s:%d lost to line %d"):format(library.module, line, first.line))
      end
    end
  end)()
  return #misses <= TRIALS / 20, ("%d of %d%s"):format(TRIALS - #misses, TRIALS, table.concat(misses))
end

return {
  {
    name = "a closure planted in a hot loop on LuaJIT",
    target = "its line is first in 19 of 20",
    measure = measure,
  },
}
