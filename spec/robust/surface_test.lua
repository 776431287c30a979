-- Tests that public names stay, that nothing becomes public by accident, and that imports run one way.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"
local text = require "luaperf.util.text"

local T = {}

-- Returns the sorted keys of a table in one string, without the metamethods.
local function names(map)
  return (table.concat(text.keys(map), " "):gsub("__%w+ ", ""))
end

function T.the_public_names_are_these()
  local perf = require "luaperf"
  local trace = require "luaperf.trace"
  local tracer <close> = trace.new()
  local counters <close> = assert(perf.counters("lua.bytes"))
  local RECORDING = "async_begin async_end call "
  lu.assertEquals(
    names(perf),
    "_VERSION backfill bench bisect compare counters diff doctor list merge now periodic profile profiler report run stat"
  )
  lu.assertEquals(
    names(trace),
    RECORDING .. "counter enter installed instant instrument leave new sender uninstall zone"
  )
  lu.assertEquals(
    names(getmetatable(tracer).__index),
    RECORDING
      .. "clear close counter disable dropped enable enabled enter events install instant json leave missing write zone"
  )
  lu.assertEquals(names(getmetatable(trace.sender(tracer))), "close dropped reset sending start update")
  lu.assertEquals(names(getmetatable(counters).__index), "close finish read reset start stop")
  lu.assertEquals(names(getmetatable(counters:read()).__index), "coverage missing")
  local profiler <close> = assert(perf.profiler())
  lu.assertEquals(names(getmetatable(profiler).__index), "close finish start stop")
  lu.assertEquals(names(getmetatable(profiler:finish()).__index), "write")
end

-- Each folder may import itself, util, core, and the folders that are listed for it here.
local MAY_IMPORT = {
  cli = "api web report bench worker results counters trace profile",
  api = "web report bench worker results counters trace profile",
  web = "report results trace profile",
  report = "results counters trace profile",
  bench = "worker results counters profile",
  worker = "counters profile",
  trace = "counters",
  results = "profile",
  profile = "",
  counters = "",
  util = "",
}

-- Returns the folder of each source file, by its path. The files in meta/ are only annotations.
local function source_files()
  local folders = {}
  local listing =
    support.output("cd " .. support.quote(support.root) .. "; find lua/luaperf/*/ -name '*.lua'")
  for path, folder in listing:gmatch("(lua/luaperf/(%a+)/[^\n]+)") do
    if folder ~= "meta" then
      folders[path] = folder
    end
  end
  return folders
end

function T.imports_run_one_way()
  for path, folder in pairs(source_files()) do
    local allowed = (" %s %s util core "):format(folder, MAY_IMPORT[folder])
    for imported in fs.read(path):gmatch('require[ (]"luaperf%.(%a+)') do
      lu.assertNotNil(allowed:find(" " .. imported .. " ", 1, true), path .. " imports " .. imported)
    end
  end
end

function T.only_the_bindings_include_luas_headers_and_one_file_owns_the_hook_and_one_the_allocator()
  local function files_with(pattern)
    return support.output(
      ("cd %s; grep -rlE %s csrc lua || true"):format(support.quote(support.root), pattern)
    )
  end
  local with_lua_headers = files_with([['#include <(lua|lauxlib)\.h>']])
  local outside_bindings = with_lua_headers:gsub("csrc/bind/[^\n]+\n", "")
  lu.assertEquals(outside_bindings, "")
  lu.assertEquals(files_with([['(lua_|debug\.)sethook\(']]), "csrc/agent/vm/puc/hook.c\n")
  lu.assertEquals(files_with([['lua_setallocf\(']]), "csrc/agent/vm/puc/allocator.c\n")
end

function T.no_module_sets_a_global()
  -- Some builds of lua-cjson set a global of their own.
  local lines = { 'setmetatable(_G, { __newindex = function(_, name) assert(name == "cjson", name) end })' }
  for _, path in ipairs(text.keys(source_files())) do
    local module = path:match("^lua/(.*)%.lua"):gsub("/init$", ""):gsub("/", ".")
    table.insert(lines, ("require %q"):format(module))
  end
  lu.assertEquals(support.script(table.concat(lines, "\n")), { status = 0, stdout = "", stderr = "" })
end

function T.each_command_has_help_that_fits_the_screen()
  local commands = 0
  local listing = support.luaperf("--help").stdout:match("Commands:(.*)")
  for command in listing:gmatch("\n   (%l+) ") do
    local help = support.output(support.command .. " help " .. command)
    lu.assertStrContains(help, "luaperf " .. command)
    lu.assertNil(help:match(("[^\n]"):rep(101)), command)
    commands = commands + 1
  end
  lu.assertEquals(commands, 16)
end

return T
