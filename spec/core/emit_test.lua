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

function T.json_keeps_64_bit_integers_and_tells_them_from_floats()
  lu.assertEquals(
    core.json({ math.maxinteger, math.mininteger, 0, 1.0, -0.5 }),
    "[9223372036854775807,-9223372036854775808,0,1.0,-0.5]"
  )
end

function T.json_floats_are_the_shortest_that_read_back()
  lu.assertEquals(
    core.json({ 0.1, 8123.4, 1 / 3, 0.1 + 0.2 }),
    "[0.1,8123.4,0.3333333333333333,0.30000000000000004]"
  )
  local uniform = random.new(1)
  for i = 1, 30000 do
    local usual = 10 ^ (uniform() * 22 - 7)
    local short = tonumber(("%." .. i % 17 .. "e"):format(usual))
    local value = i % 10 == 0 and string.unpack("d", random_bytes(uniform, 8))
      or i % 2 == 0 and usual
      or short
    if value - value == 0 then
      local written = core.json(value)
      lu.assertEquals(tonumber(written), value)
      local digits = #written:gsub("[eE].*", ""):gsub("%D", ""):gsub("^0+", ""):gsub("0+$", "")
      lu.assertEquals(
        tonumber(written:match("^-?(.*)")),
        math.abs(tonumber(("%." .. digits - 1 .. "e"):format(value)))
      )
      lu.assertTrue(digits == 1 or tonumber(("%." .. digits - 2 .. "e"):format(value)) ~= value, written)
    end
  end
end

function T.any_value_makes_the_round_trip_as_a_string_and_as_a_file()
  local uniform = random.new(4)
  local function make(depth)
    local kind, value = math.floor(uniform() * (depth > 0 and 7 or 5)), {}
    for i = 1, kind >= 5 and 1 + math.floor(uniform() * 40 / depth) or 0 do
      value[kind == 5 and i or core.utf8(random_bytes(uniform, i % 4))] = make(depth - 1)
    end
    local scalars = {
      [0] = uniform() < 0.5,
      cjson.null,
      uniform() * 1e6,
      math.floor(uniform() * 2 ^ 53),
      core.utf8(random_bytes(uniform, 9)),
    }
    return kind >= 5 and value or scalars[kind]
  end
  local all = {}
  for i = 1, 200 do
    all[i] = make(3)
  end
  assert(core.write_json(support.path("all.json"), all))
  lu.assertEquals(
    { cjson.decode(core.json(all)), support.read("all.json") },
    { all, core.json(all, true) .. "\n" }
  )
  lu.assertErrorMsgContains(
    "cannot write a function",
    core.write_json,
    support.path("all.json"),
    { all, print }
  )
  lu.assertEquals(
    { #cjson.decode(support.read("all.json")), core.list_directory(support.path()) },
    { 200, { "all.json" } }
  )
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
