-- Tests that a text file is read in each encoding that luaperf accepts.
local core = require "luaperf.core"
local lu = require "luaunit"

local T = {}

function T.utf16_is_read_in_both_byte_orders()
  lu.assertEquals(core.file_text("\xff\xfea\0\xe9\0\x3d\xd8\x00\xde!\0"), "aé\u{1f600}!")
  lu.assertEquals(core.file_text("\xfe\xff\0a\0\xe9\xd8\x3d\xde\x00\0!"), "aé\u{1f600}!")
end

function T.utf16_that_is_cut_off_keeps_its_whole_characters()
  lu.assertEquals(core.file_text("\xff\xfea\0b"), "a")
  lu.assertEquals(core.file_text("\xff\xfea\0\x3d\xd8"), "a")
end

function T.utf16_with_half_a_character_inside_is_refused()
  local text, message = core.file_text("\xff\xfea\0\x3d\xd8b\0")
  lu.assertNil(text)
  lu.assertStrContains(message, "it is not valid UTF-16")
end

function T.utf8_loses_only_its_byte_order_mark()
  lu.assertEquals(core.file_text("\xef\xbb\xbfé"), "é")
  lu.assertEquals(core.file_text("é"), "é")
end

return T
