-- Tests which native functions an explanation names, on profiles with known costs.
local callees = require "luaperf.results.explanation.callees"
local lu = require "luaunit"
local tally = require "luaperf.profile.tally"

local T = {}

-- Returns a profile and the place of its Lua function. The keys are paths under that, and the values are samples.
local function profile_of(samples_by_path)
  local sums = tally.new()
  local function id(name, kind)
    return sums:id({ name = name, kind = kind, source = "", line = 0, last_line = 0 })
  end
  for path, samples in pairs(samples_by_path) do
    local ids = { id("work", "lua") }
    for name in path:gmatch("%S+") do
      table.insert(ids, id(name, #ids == 1 and "c" or "native"))
    end
    sums:add_stack(ids, samples * 1000, samples)
  end
  local profile, places = sums:finish()
  return profile, places[1]
end

local function named(base_samples, head_samples)
  local base, base_place = profile_of(base_samples)
  local head, head_place = profile_of(head_samples)
  return { callees.of_change(base, head, { base = base_place, head = head_place }) }
end

function T.the_chain_follows_the_change_and_not_the_cost()
  local base = { ["scan big"] = 5000, ["scan small strchr"] = 100 }
  local head = { ["scan big"] = 5000, ["scan small strchr"] = 900 }
  lu.assertEquals(named(base, head), { "scan", { "small", "strchr" } })
end

function T.a_change_that_sampling_could_make_names_no_native_function()
  lu.assertEquals(named({ ["scan big"] = 5000, scan = 10 }, { ["scan big"] = 5110, scan = 100 }), { "scan" })
end

function T.a_function_that_was_renamed_or_is_no_longer_inlined_is_not_blamed()
  local head = { ["scan new"] = 5000, ["scan slow"] = 900 }
  lu.assertEquals(named({ ["scan old"] = 5000, ["scan slow"] = 100 }, head), { "scan", { "slow" } })
  lu.assertEquals(named({ scan = 5000, ["scan slow"] = 100 }, head), { "scan", { "slow" } })
end

function T.a_change_in_the_lua_code_names_no_callee()
  lu.assertEquals(named({ [""] = 100, ["scan big"] = 900 }, { [""] = 900, ["scan big"] = 950 }), {})
end

return T
