-- Tests which lines an explanation names, on made-up recordings.
local explaining = require "spec.support.explaining"
local lu = require "luaunit"
local redacted = require "luaperf.results.explanation.redacted"

local T = {}

-- The lines of main are 2 and 3, those of emit 6 and 7, of parse 10 and 11, and of check 14 and 15.
local SOURCE = explaining.source({ "main", "emit", "parse", "check" })

local function edited(old, new)
  local source, count = SOURCE:gsub(old, new)
  lu.assertEquals(count, 1)
  return source
end

local NEW_CALL = edited("x = x %+ emit_first%(x, 1, 2%)", 'parse("SECRET")')

-- Returns a side in the mode alloc. A stack is its lines, the outermost first, and then its cost.
local function side(name, source, stacks)
  return explaining.side(name, source, 8, function()
    local costs = {}
    for i, stack in ipairs(stacks) do
      local calls = { table.unpack(stack, 1, #stack - 2) }
      local value = stack[#stack] * explaining.CALLS
      costs[i] = { calls = calls, line = stack[#stack - 1], value = value, samples = stack.samples }
    end
    return costs
  end, "alloc")
end

local function explained(before, source, after)
  local by_name = {}
  for _, fn in ipairs(explaining.explain(side("base", SOURCE, before), side("head", source, after), 1)) do
    by_name[fn.name] = fn
  end
  return by_name
end

function T.a_new_call_of_an_unchanged_function_is_named()
  local parse = explained({ { 2, 10, 100 }, { 3, 7, 50 } }, NEW_CALL, {
    { 2, 10, 100 },
    { 3, 7, 50 },
    { 3, 6, 10, 300 },
  }).parse
  lu.assertEquals(parse.hottest_line, 10)
  lu.assertEquals(parse.reached_from, { source = "lib.lua", line = 6, text = 'parse("SECRET")' })
end

function T.an_edited_call_is_preferred_to_a_nearer_one()
  local source = edited("main_first%(x, 1, 2%)", "main_first(x, 1, 20)")
  lu.assertEquals(explained({ { 2, 6, 10, 100 } }, source, { { 2, 6, 10, 300 } }).parse.reached_from.line, 2)
end

function T.without_an_edit_the_nearest_call_from_another_function_is_named()
  local before = { { 2, 6, 11, 10, 100 }, { 2, 7, 10, 900 } }
  local after = { { 2, 6, 11, 10, 300 }, { 2, 7, 10, 900 } }
  lu.assertEquals(explained(before, SOURCE, after).parse.reached_from.line, 6)
end

function T.the_unchanged_caller_of_an_edited_function_is_not_named()
  local source = edited("parse_first%(x, 1, 2%)", "parse_first(x, 1, 20)")
  lu.assertNil(explained({ { 6, 10, 100 } }, source, { { 6, 10, 300 } }).parse.reached_from)
  lu.assertNil(explained({ { 6, 100 } }, source, { { 6, 100 }, { 6, 10, 300 } }).parse.reached_from)
end

function T.an_edited_call_is_found_in_a_function_that_costs_nothing_on_base()
  local after = { { 2, 100 }, { 3, 6, 11, 14, 300 } }
  lu.assertEquals(explained({ { 2, 100 } }, NEW_CALL, after).check.reached_from.line, 6)
end

function T.a_new_call_that_leads_elsewhere_is_not_named()
  local found = explained({ { 7, 10, 100 } }, NEW_CALL, { { 7, 10, 300 }, { 6, 14, 900 } })
  lu.assertEquals({ found.parse.reached_from.line, found.check.reached_from.line }, { 7, 6 })
end

function T.a_call_that_only_replaces_another_is_not_named()
  local before = { { 6, 10, 900 }, { 2, 10, 100 } }
  local after = { { 6, 10, 900 }, { 2, 10, 300 } }
  lu.assertEquals(explained(before, NEW_CALL, after).parse.reached_from.line, 2)
end

function T.growth_that_is_spread_over_calls_names_none()
  local before = { { 2, 10, 100 }, { 6, 10, 100 }, { 14, 10, 100 } }
  local after = { { 2, 10, 200 }, { 6, 10, 200 }, { 14, 10, 200 } }
  lu.assertNil(explained(before, SOURCE, after).parse.reached_from)
end

function T.a_line_whose_growth_sampling_could_make_is_not_named()
  local before = { { 10, 1000, samples = 20 }, { 11, 100 } }
  local after = { { 10, 1200, samples = 24 }, { 11, 290 } }
  lu.assertEquals(explained(before, SOURCE, after).parse.hottest_line, 11)
end

function T.the_text_of_a_call_obeys_the_rule_for_source_text()
  local base = side("base", SOURCE, { { 7, 10, 100 } })
  local head = side("head", NEW_CALL, { { 7, 10, 100 }, { 6, 10, 300 } })
  local explanation = { functions = explaining.explain(base, head, 1) }
  local call = redacted.of(explanation, base.profile, head.profile).functions[1].reached_from
  lu.assertStrContains(call.text, "parse(")
  lu.assertNotStrContains(call.text, "SECRET")
  lu.assertNil(redacted.of(explanation).functions[1].reached_from.text)
end

return T
