-- Tests how numbers and text are formatted for people.
local core = require "luaperf.core"
local lu = require "luaunit"
local number = require "luaperf.util.number"
local random = require "luaperf.util.random"
local spelling = require "luaperf.agent.spelling"
local support = require "spec.support"
local text = require "luaperf.util.text"

local T = {}

function T.quantities_have_three_digits_and_a_unit()
  for _, row in ipairs({
    { 8123.4, "ns", "8.12 µs" },
    { 999.4, "ns", "999 ns" },
    { 999.6, "ns", "1.00 µs" },
    { 99.96, "ns", "100 ns" },
    { 0.0123, "ns", "0.0123 ns" },
    { 1234e9, "ns", "1230 s" },
    { 1500, "bytes", "1.50 kB" },
    { -12345, "count", "-12.3k" },
    { 0, "count", "0" },
    { 1e-9, "count", "1.00e-09" },
    { 2500, "frames", "2.50k frames" },
  }) do
    local value, unit, expected = table.unpack(row)
    lu.assertEquals(number.quantity(value, unit), expected)
  end
  lu.assertEquals(
    { number.whole(-123456), number.whole(1000.0, "bytes"), number.whole(1.5) },
    { "-123,456", "1,000 B", "1.50" }
  )
  lu.assertEquals(
    { number.percent(0.0035), number.percent(0.041), number.percent(0.12) },
    { "0.35%", "4.1%", "12%" }
  )
end

function T.three_digits_are_within_half_a_percent_of_any_value()
  local uniform = random.new(3)
  for _ = 1, 2000 do
    local value = 10 ^ (uniform() * 40 - 20)
    support.assert_between(tonumber(number.significant(value)) / value, 0.9949, 1.0051, value)
  end
end

function T.numbers_have_a_point_in_a_comma_locale()
  support.comma_locale()
  lu.assertEquals(
    { number.quantity(1500, "ns"), number.percent(0.015), number.significant(1.5e-9) },
    { "1.50 µs", "1.5%", "1.50e-09" }
  )
end

function T.suggests_the_nearest_word()
  lu.assertEquals(spelling.suggest("stepu", { "run", "setup", "teardown" }), " (did you mean 'setup'?)")
  lu.assertEquals(spelling.suggest("x", {}), "")
end

function T.wrapped_text_fits_and_loses_nothing()
  local uniform = random.new(4)
  local pieces = { "a", "word", " ", "日本", "  ", ("x"):rep(30) }
  for _ = 1, 200 do
    local words = {}
    for i = 1, 30 do
      words[i] = pieces[1 + math.floor(uniform() * #pieces)]
    end
    local lines = text.wrap(table.concat(words), 20)
    for _, line in ipairs(lines) do
      lu.assertTrue(core.width(line) <= 20, line)
    end
    lu.assertEquals((table.concat(lines):gsub(" ", "")), (table.concat(words):gsub(" ", "")))
  end
end

function T.printable_text_cannot_command_a_terminal()
  lu.assertEquals(text.printable("\27[2J\n\u{9b}é\xff"), "\\x1b[2J\\x0a\\x9bé\u{fffd}")
end

return T
