-- Tests that a text file is read in each encoding that luaperf accepts.
local encoding = require "luaperf.util.encoding"
local lu = require "luaunit"

local T = {}

function T.utf16_is_read_in_both_byte_orders()
  lu.assertEquals(encoding.to_utf8("\xff\xfea\0\xe9\0\x3d\xd8\x00\xde!\0"), "aé\u{1f600}!")
  lu.assertEquals(encoding.to_utf8("\xfe\xff\0a\0\xe9\xd8\x3d\xde\x00\0!"), "aé\u{1f600}!")
end

function T.utf16_that_is_cut_off_keeps_its_whole_characters()
  lu.assertEquals(encoding.to_utf8("\xff\xfea\0b"), "a")
  lu.assertEquals(encoding.to_utf8("\xff\xfea\0\x3d\xd8"), "a")
end

function T.utf8_loses_only_its_byte_order_mark()
  lu.assertEquals(encoding.to_utf8("\xef\xbb\xbfé"), "é")
  lu.assertEquals(encoding.to_utf8("é"), "é")
end

return T
