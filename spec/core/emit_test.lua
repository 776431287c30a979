-- Tests how the C module writes JSON and CSV, and how it measures text.
local cjson = require "cjson"
local core = require "luaperf.core"
local dkjson = require "dkjson"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local support = require "spec.support"

local T = {}

local function random_bytes(uniform, size)
  local bytes = {}
  for i = 1, size do
    bytes[i] = string.char(math.floor(uniform() * 256))
  end
  return table.concat(bytes)
end

local function round_to_digits(value, digits)
  local format = "%." .. (digits - 1) .. "e"
  return tonumber(format:format(value))
end

function T.json_keeps_64_bit_integers_and_tells_them_from_floats()
  lu.assertEquals(
    core.json({ math.maxinteger, math.mininteger, 0, 1.0, -0.5 }),
    "[9223372036854775807,-9223372036854775808,0,1.0,-0.5]"
  )
end

-- Returns, depending on `i`, any bit pattern, a float of a usual size, or one with few digits.
local function random_float(uniform, i)
  local usual = 10 ^ (uniform() * 22 - 7)
  if i % 10 == 0 then
    return (string.unpack("d", random_bytes(uniform, 8)))
  elseif i % 2 == 0 then
    return usual
  end
  return round_to_digits(usual, i % 17 + 1)
end

local function count_significant_digits(number_text)
  local significand = number_text:gsub("[eE].*", "")
  local digits = significand:gsub("%D", "")
  return #digits:match("^0*(.-)0*$")
end

function T.json_floats_are_the_shortest_that_read_back()
  lu.assertEquals(
    core.json({ 0.1, 8123.4, 1 / 3, 0.1 + 0.2 }),
    "[0.1,8123.4,0.3333333333333333,0.30000000000000004]"
  )
  local uniform = random.new(1)
  for i = 1, 30000 do
    local value = random_float(uniform, i)
    local is_finite = math.abs(value) < math.huge
    if is_finite then
      local written = core.json(value)
      local digits = count_significant_digits(written)
      lu.assertEquals(tonumber(written), value)
      lu.assertEquals(math.abs(tonumber(written)), math.abs(round_to_digits(value, digits)))
      if digits > 1 then
        lu.assertNotEquals(round_to_digits(value, digits - 1), value, written)
      end
    end
  end
end

local function random_scalar(uniform)
  local scalars = {
    uniform() < 0.5,
    cjson.null,
    uniform() * 1e6,
    math.floor(uniform() * 2 ^ 53),
    core.utf8(random_bytes(uniform, 9)),
  }
  return scalars[1 + math.floor(uniform() * #scalars)]
end

-- Returns a scalar, or a list or an object that is nested up to `depth` levels.
local function random_value(uniform, depth)
  if depth == 0 or uniform() < 5 / 7 then
    return random_scalar(uniform)
  end
  local is_list = uniform() < 0.5
  local container = {}
  for i = 1, 1 + math.floor(uniform() * 40 / depth) do
    local key = is_list and i or core.utf8(random_bytes(uniform, i % 4))
    container[key] = random_value(uniform, depth - 1)
  end
  return container
end

function T.any_value_makes_the_round_trip_as_a_string_and_as_a_file()
  local uniform = random.new(4)
  local all = {}
  for i = 1, 200 do
    all[i] = random_value(uniform, 3)
  end
  local path = support.path("all.json")
  assert(core.write_json(path, all))
  lu.assertEquals(cjson.decode(core.json(all)), all)
  lu.assertEquals(support.read("all.json"), core.json(all, true) .. "\n")

  -- A write that fails halfway leaves the old file, and no other.
  lu.assertErrorMsgContains("cannot write a function", core.write_json, path, { all, print })
  lu.assertEquals(#cjson.decode(support.read("all.json")), 200)
  lu.assertEquals(core.list_directory(support.path()), { "all.json" })
end

function T.json_has_null_for_what_is_not_a_number()
  lu.assertEquals(core.json({ 0 / 0, 1 / 0, -1 / 0, cjson.null }), "[null,null,null,null]")
end

function T.json_sorts_keys_and_keeps_empty_lists_and_objects_apart()
  local object = setmetatable({}, { __jsonobject = true })
  lu.assertEquals(
    core.json({ b = {}, a = object, B = true, ab = false }),
    '{"B":true,"a":{},"ab":false,"b":[]}'
  )
end

function T.json_escapes_control_bytes_and_replaces_invalid_utf8()
  lu.assertEquals(core.json('\0\31"\\\né'), '"\\u0000\\u001f\\"\\\\\\né"')
  for _, invalid in ipairs({ "\xff", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82" }) do
    lu.assertEquals(cjson.decode(core.json(invalid)), ("\u{fffd}"):rep(#invalid))
  end
end

function T.any_bytes_give_json_that_two_other_readers_agree_on()
  local uniform = random.new(2)
  for size = 0, 300 do
    local bytes = random_bytes(uniform, size % 40)
    local written = core.json({ [bytes] = { bytes } }, size % 2 == 0)
    lu.assertNotNil(utf8.len(written))
    lu.assertEquals(cjson.decode(written), { [core.utf8(bytes)] = { core.utf8(bytes) } })
    lu.assertEquals(dkjson.decode(written), cjson.decode(written))
  end
end

function T.json_refuses_what_it_cannot_write()
  local cycle = {}
  cycle[1] = cycle
  lu.assertErrorMsgContains("cycle", core.json, cycle)
  lu.assertErrorMsgContains("function", core.json, { print })
  lu.assertErrorMsgContains("list", core.json, { 1, x = 2 })
  lu.assertErrorMsgContains("list", core.json, { [2] = 1 })
end

function T.csv_quotes_as_rfc_4180_says()
  lu.assertEquals(
    core.csv("a", 'b"c', "d,e", "f\ng", nil, 1.5, -2, 0 / 0),
    'a,"b""c","d,e","f\ng",,1.5,-2,\r\n'
  )
end

function T.csv_text_cannot_become_a_formula()
  lu.assertEquals(core.csv("=1+1", "+a", "-b", "@c"), "'=1+1,'+a,'-b,'@c\r\n")
end

function T.numbers_ignore_the_locale_and_leave_it_alone()
  local name = support.comma_locale()
  lu.assertEquals(core.json({ 1.5, 1e-7 / 3 }), "[1.5,3.3333333333333334e-8]")
  lu.assertEquals(core.csv(1.5), "1.5\r\n")
  lu.assertEquals(os.setlocale(), name)
end

function T.width_counts_terminal_columns()
  lu.assertEquals(
    { core.width("abc"), core.width("µs"), core.width("日本語"), core.width("e\u{301}") },
    { 3, 2, 6, 1 }
  )
end

return T
