-- Tests which text a profile from outside gives to Luas that compile in other ways than the tool's.
local lu = require "luaunit"
local profiling = require "spec.support.profiling"
local sourcing = require "spec.support.sourcing"
local support = require "spec.support"

local T = {}

local module = sourcing.module

local function profile_of(lua, program)
  support.write("main.lua", sourcing.PRELUDE .. program)
  return sourcing.profile("-- " .. lua .. " main.lua")
end

local CASES = {}

function CASES.has_the_text_of_its_files_and_of_a_chunk_that_is_named_after_one(lua)
  support.write(
    "m.lua",
    "#!/usr/bin/lua\r\n" .. module("work", 3):gsub("\n", " ", 1):gsub("\n", "\r\n") .. "\n"
  )
  support.write("game/orc.lua", module("attack", 5))
  local program = [[
    spend_in(dofile("m.lua").work)
    spend_in(load(io.open("game/orc.lua"):read("*a"), "game/orc.lua")().attack)]]
  local profile = profile_of(lua, program)
  lu.assertEquals(sourcing.rows(profile), { "M.attack game/orc.lua", "M.work m.lua" })
  lu.assertNil(profile.source_faults)
end

function CASES.gets_no_text_of_a_file_that_was_replaced_while_it_ran(lua)
  support.write("m.lua", module("work", 3))
  local profile =
    profile_of(lua, ("spend_in(dofile('m.lua').work) put('m.lua', %q)"):format(module("work", 5)))
  lu.assertEquals(sourcing.rows(profile), { "(unnamed) m.lua" })
  lu.assertTrue(profiling.warns(profile, "may not hold the code that ran"))
end

function CASES.has_a_row_for_each_version_of_a_function(lua)
  support.write("m.lua", module("work", 3))
  local program = "spend_in(dofile('m.lua').work) put('m.lua', %q) spend_in(dofile('m.lua').work)"
  local profile = profile_of(lua, program:format(module("work", 5.5)))
  lu.assertEquals(#sourcing.rows(profile), 2)
  lu.assertNil(profile.sources["m.lua"])
end

function CASES.has_the_text_in_its_own_mount_namespace(lua)
  support.write("app/m.lua", module("ours", 3))
  support.write("image/m.lua", module("theirs", 3))
  support.write("main.lua", sourcing.PRELUDE .. "spend_in(dofile('app/m.lua').theirs)")
  lu.assertEquals(
    sourcing.rows(sourcing.profile_in_namespace(lua)),
    { "M.theirs " .. support.path("app/m.lua") }
  )
end

for _, lua in ipairs({ "lua5.1", "lua5.2", "lua5.3", "lua5.5", "luajit" }) do
  for name, case in pairs(CASES) do
    T[lua:gsub("%.", "_") .. "_" .. name] = function()
      support.needs_program(lua)
      case(lua)
    end
  end
end

return T
