-- Matching the functions of two versions.
local lu = require "luaunit"
local match = require "luaperf.profile.match"
local random = require "luaperf.util.random"

local T = {}

-- Returns a profile of the functions in some files. A function ends at the first "end" with no indentation. One
-- whose first line says "cold" had no sample.
local function profile_of(sources, without_text)
  local profile = { functions = {}, sources = not without_text and sources or nil }
  for _, source in ipairs(require("luaperf.util.text").keys(sources)) do
    local number = 0
    local open
    for line in sources[source]:gmatch("([^\n]*)\n") do
      number = number + 1
      if line:find("function") and not line:find("cold") then
        local name = line:match("function ([%w_.]+)") or "(anonymous)"
        open = { kind = "lua", name = name, source = source, line = number }
        table.insert(profile.functions, open)
      elseif open and line:find("^end") then
        open.last_line = number
        open = nil
      end
    end
  end
  return profile
end

local function described(base, head)
  local function label(profile, place)
    local fn = place and profile.functions[place + 1]
    return fn and ("%s:%s"):format(fn.name, fn.line) or "-"
  end
  local lines = {}
  for i, found in ipairs(match.functions(base, head)) do
    lines[i] = ("%s %s %s"):format(label(base, found.base), label(head, found.head), found.status)
  end
  return lines
end

local function of_file(base_text, head_text)
  return described(profile_of({ ["a.lua"] = base_text }), profile_of({ ["a.lua"] = head_text }))
end

local SUM = "(list)\n  local sum = 0\n  for _, n in ipairs(list) do sum = sum + n end\n  return sum\nend\n"
local TRIM = "(text)\n  local start = text:find('%S')\n  return text:sub(start):match('.*%S')\nend\n"

function T.test_a_function_without_a_sample_on_one_side_is_new_only_if_the_text_shows_that()
  local base = profile_of({ ["a.lua"] = "function sum" .. SUM })
  local head = profile_of({ ["a.lua"] = "function sum" .. SUM, ["b.lua"] = "function trim" .. TRIM })
  for _, kind in ipairs({ "c", "native", "object" }) do
    table.insert(head.functions, { kind = kind, name = kind, source = "", line = 0 })
  end
  local function statuses(...)
    return table.concat(require("luaperf.util.tables").column(match.functions(...), "status"), " ")
  end
  lu.assertEquals(statuses(base, head), "same same same same same")
  lu.assertEquals(statuses(head, base), "same same same same same")
  lu.assertEquals(statuses(base, head, true), "same new same same same")
  lu.assertEquals(statuses(head, base, true), "same gone same same same")
end

function T.test_functions_are_found_after_they_moved_and_swapped()
  local base = "function sum" .. SUM .. "function trim" .. TRIM
  local head = "-- new\nfunction trim" .. TRIM .. "function sum" .. SUM
  lu.assertEquals(of_file(base, head), { "trim:6 trim:2 same", "sum:1 sum:6 same" })
end

function T.test_a_rewritten_function_is_known_by_its_name()
  lu.assertEquals(of_file("function f" .. SUM, "\nfunction f" .. TRIM), { "f:1 f:2 same" })
end

function T.test_two_functions_with_one_name_follow_their_text()
  local base = "function f" .. SUM .. "function f" .. TRIM
  local head = "function f" .. TRIM .. "function f" .. SUM
  lu.assertEquals(of_file(base, head), { "f:6 f:1 same", "f:1 f:5 same" })
end

function T.test_namesakes_that_were_sampled_on_one_side_each_are_not_confused()
  local text = "function f" .. SUM .. "function f" .. TRIM
  local base = profile_of({ ["a.lua"] = text })
  local head = profile_of({ ["a.lua"] = text })
  table.remove(base.functions, 2)
  table.remove(head.functions, 1)
  lu.assertEquals(described(base, head), { "- f:6 same", "f:1 - same" })
end

function T.test_a_function_without_a_sample_is_not_new()
  local base = "function sum() -- cold\nend\n"
  lu.assertEquals(of_file(base, "function sum" .. SUM), { "- sum:1 same" })
end

function T.test_new_gone_and_renamed_functions()
  local base = "function sum" .. SUM .. "function old()\n  return os.time() - started_at\nend\n"
  local head = "function trim" .. TRIM .. "function total" .. SUM
  lu.assertEquals(of_file(base, head), { "- trim:1 new", "sum:1 total:5 renamed", "old:6 - gone" })
end

function T.test_an_edited_anonymous_function_is_the_same()
  local base = "each(a, function" .. SUM .. "each(b, function" .. TRIM
  local head = "each(c, function" .. TRIM .. "each(d, function" .. SUM:gsub("return sum", "return -sum")
  lu.assertEquals(
    of_file(base, head),
    { "(anonymous):6 (anonymous):1 same", "(anonymous):1 (anonymous):5 same" }
  )
end

function T.test_files_are_found_under_other_roots()
  local base =
    profile_of({ ["/x/a/init.lua"] = "function f" .. SUM, ["/x/b/init.lua"] = "\nfunction f" .. SUM })
  local head =
    profile_of({ ["b/init.lua"] = "function f" .. TRIM, ["a/init.lua"] = "\n\nfunction f" .. TRIM })
  lu.assertEquals(described(base, head), { "f:1 f:3 same", "f:2 f:1 same" })
end

function T.test_a_function_is_followed_into_another_file()
  local base = profile_of({ ["a.lua"] = "function sum" .. SUM .. "function trim" .. TRIM })
  local head = profile_of({ ["a.lua"] = "function sum" .. SUM, ["b.lua"] = "function trim" .. TRIM })
  lu.assertEquals(described(base, head), { "sum:1 sum:1 same", "trim:6 trim:1 same" })
end

function T.test_without_text_names_and_their_order_decide()
  local text = "function f" .. SUM .. "function f" .. TRIM
  local base = profile_of({ ["old/a.lua"] = text }, true)
  local head = profile_of({ ["new/a.lua"] = "\n" .. text }, true)
  table.insert(base.functions, { kind = "c", name = "string.rep" })
  table.insert(head.functions, { kind = "c", name = "string.rep" })
  lu.assertEquals(
    described(base, head),
    { "f:1 f:2 same", "f:6 f:7 same", "string.rep:nil string.rep:nil same" }
  )
end

function T.test_any_order_of_the_same_functions_matches_each_with_itself()
  for seed = 1, 30 do
    local draw = random.new(seed)
    local function shuffled()
      local order = random.order(12, draw)
      local parts = {}
      for i, id in ipairs(order) do
        local head = ({ "function f(x)", "add(function(x)", "function g" .. id .. "(x)" })[id % 3 + 1]
        parts[i] = ("%s%s\n  x = x + 1\n  return x * %d\nend\n"):format(("\n"):rep(draw() * 3 // 1), head, id)
      end
      return profile_of({ ["a.lua"] = table.concat(parts) }), order
    end
    local base, base_order = shuffled()
    local head, head_order = shuffled()
    local matches = match.functions(base, head)
    lu.assertEquals(#matches, 12, seed)
    for _, found in ipairs(matches) do
      lu.assertEquals(base_order[found.base + 1], head_order[found.head + 1], seed)
    end
  end
end

return T
