-- Tests the rows of csrc/stack/layouts.h against the private headers of each Lua.
--
-- MORE_LUA_SOURCES may name more directories with such headers, with spaces between them.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local SOURCES = assert(os.getenv("WITH_HOSTS")) .. "/sources/"

-- Asserts that nothing is wrong in the row for some headers, and returns the row's name.
local function check(program, directory, options)
  local line = "gcc -w -D_GNU_SOURCE %s -I%s -I%s %s -o check && ./check"
  local source = ("%s/spec/hosts/%s.c"):format(support.root, program)
  local csrc = support.quote(support.root .. "/csrc")
  local output = support.output(line:format(options, support.quote(directory), csrc, support.quote(source)))
  local row, faults = output:match("^(.-)\n(.*)")
  lu.assertEquals(faults, "", "in the row " .. row)
  return row
end

-- Returns the names of the rows for a Lua. LuaJIT has one with GC64 and one without.
local function check_all(directory)
  if not core.file_kind(directory .. "/lj_obj.h") then
    return { check("puc_layout", directory, "") }
  end
  return {
    check("luajit_layout", directory, "-DLUAJIT_ENABLE_GC64"),
    check("luajit_layout", directory, "-DLUAJIT_DISABLE_GC64"),
  }
end

local LUAJIT_2020 = { "2020", "2020 without GC64" }

-- The versions in forky move on, so any row may be theirs.
local ROWS_BY_PACKAGE = {
  ["own/lua5.1"] = { "5.1.0" },
  ["own/lua5.2"] = { "5.2.4" },
  ["own/lua5.3"] = { "5.3.2" },
  ["own/lua5.4"] = { "5.4.3" },
  ["own/luajit"] = LUAJIT_2020,
  ["own/luajit2"] = LUAJIT_2020,
  ["bullseye/lua5.3"] = { "5.3.2" },
  ["bullseye/lua5.4"] = { "5.4.1" },
  ["bullseye/luajit"] = { "2017", "2017 without GC64" },
  ["forky/lua5.4"] = false,
  ["forky/lua5.5"] = false,
}

for package, rows in pairs(ROWS_BY_PACKAGE) do
  T["a_row_fits_the_headers_of " .. package] = function()
    lu.skipIf(not core.file_kind(SOURCES .. package), "Debian's archive did not give these sources")
    local found = check_all(SOURCES .. package .. "/src")
    lu.assertEquals(found, rows or found)
  end
end

for directory in (os.getenv("MORE_LUA_SOURCES") or ""):gmatch("%S+") do
  T["a_row_fits_the_headers_in " .. directory] = function()
    lu.assertNotEquals(check_all(assert(core.real_path(directory)))[1], "no row")
  end
end

return T
