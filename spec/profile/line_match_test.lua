-- Pairing the lines of two versions of a function.
local line_match = require "luaperf.profile.line_match"
local lu = require "luaunit"

local T = {}

-- Returns the profile of one function, which is the whole text. Each line has a cost, unless it is in `cold`.
local function profile_of(lines, cold)
  local fn = { kind = "lua", name = "f", source = "a.lua", line = 1, last_line = #lines }
  local profile = { functions = { fn }, lines = {}, sources = { ["a.lua"] = table.concat(lines, "\n") } }
  for number = 1, #lines do
    if number ~= cold then
      table.insert(profile.lines, { source = "a.lua", line = number, ["function"] = 0, self = 1 })
    end
  end
  return profile
end

local function described(base, head)
  local words = {}
  for i, line in ipairs(line_match.lines(base, head, { { base = 0, head = 0, status = "same" } })) do
    words[i] = ("%s>%s%s"):format(line.base_line or "", line.head_line or "", line.is_unknown and "?" or "")
  end
  return table.concat(words, " ")
end

function T.moved_and_edited_lines_are_paired_and_new_and_removed_ones_are_not()
  local base = profile_of({ "local a = first(x)", "return (text:gsub(pattern, ENTITIES))", "log(a)" })
  local head =
    profile_of({ "local entities = {}", "return (text:gsub(pattern, entities))", "local a = first(x)" })
  lu.assertEquals(described(base, head), ">1 2>2 1>3 3>")
end

function T.a_line_without_a_sample_on_one_side_keeps_its_place_there()
  lu.assertEquals(described(profile_of({ "a()", "b()" }, 1), profile_of({ "b()", "a()" })), "2>1 1>2")
  lu.assertEquals(
    described(profile_of({ "a()", "b()" }), profile_of({ "new()", "a()", "b()" }, 3)),
    ">1 1>2 2>3"
  )
end

function T.without_the_text_no_line_is_paired()
  local head = profile_of({ "a()" })
  head.sources = {}
  lu.assertEquals(described(profile_of({ "a()" }), head), ">1? 1>?")
end

return T
