--- Converts the bytes of a text file to UTF-8.
---
--- UTF-16 is decoded here and not by iconv(3). glibc keeps that converter in a gconv module, which
--- small systems leave out, and iconv rejects a whole file for one unpaired surrogate.
local M = {}

local UTF8_MARK = "\xef\xbb\xbf"

--- The string.unpack format of a UTF-16 code unit, for each byte order mark.
local UNIT_FORMATS = { ["\xff\xfe"] = "<I2", ["\xfe\xff"] = ">I2" }

--- A character above U+FFFF takes two code units: a high surrogate, and then a low one. Each
--- carries ten of its bits.
---@param bytes string It starts with a byte order mark. An odd last byte is dropped.
---@param unit_format string
---@return string
local function from_utf16(bytes, unit_format)
  local high_surrogate
  local function convert(unit_bytes)
    local unit = unit_format:unpack(unit_bytes)
    if unit >= 0xd800 and unit <= 0xdbff then
      high_surrogate = unit
      return ""
    elseif not high_surrogate then
      return utf8.char(unit)
    end
    local code_point = 0x10000 + ((high_surrogate & 0x3ff) << 10) + (unit & 0x3ff)
    high_surrogate = nil
    return utf8.char(code_point)
  end
  local units = bytes:sub(3, #bytes - #bytes % 2)
  return (units:gsub("..", convert))
end

--- Returns a file's text as UTF-8 without a byte order mark. A file that starts with the mark of
--- UTF-16, as one from PowerShell's ">" does, is converted.
---@param bytes string
---@return string
function M.to_utf8(bytes)
  local unit_format = UNIT_FORMATS[bytes:sub(1, 2)]
  if unit_format then
    return from_utf16(bytes, unit_format)
  elseif bytes:sub(1, #UTF8_MARK) == UTF8_MARK then
    return bytes:sub(#UTF8_MARK + 1)
  end
  return bytes
end

return M
