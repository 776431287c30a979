--- Encodes the terms of an event such as cpu/event=0x3c,umask=0/, as the PMU's files in /sys describe.
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local spelling = require "luaperf.agent.spelling"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Every PMU takes these terms, which set a whole field of the encoding.
local FIELDS = { config = true, config1 = true, config2 = true }

--- These terms shape perf's sampling or output, and change no count.
local IGNORED = { period = true, freq = true, name = true }

--- An encoder holds what the terms so far have said.
---@class luaperf.TermEncoder
---@field pmu luaperf.Pmu
---@field encoding luaperf.Encoding
---@field unset table<string, true> These terms were given as "?", and still need a value.
---@field alias string? The PMU's named event that the terms used. There can be only one.

--- Reads a decimal number, or a hexadecimal one of up to 64 bits.
---@param word string
---@return integer?
local function parse_unsigned(word)
  local hex_digits = word:match("^0[xX]0*(%x+)$")
  if hex_digits and #hex_digits <= 16 then
    return tonumber(hex_digits, 16)
  elseif word:find("^%d+$") then
    return math.tointeger(tonumber(word))
  end
end

--- Spreads a value, from its lowest bit up, over the bits that a format such as "config:0-7,32-35" names.
--- Returns false if the value does not fit, or if the format names an unknown field.
---@param encoding luaperf.Encoding
---@param format string
---@param value integer
---@return boolean fits
local function set_bits(encoding, format, value)
  local field, ranges = format:match("^(%w+):(.*)")
  if not FIELDS[field] then
    return false
  end
  -- Bits are listed in the same way as CPUs.
  for _, bit in ipairs(sysfs.cpu_list(ranges) or {}) do
    local cleared = (encoding[field] or 0) & ~(1 << bit)
    encoding[field] = cleared | ((value & 1) << bit)
    value = value >> 1
  end
  return value == 0
end

--- Applies a term that is not a named event: KEY=VALUE, KEY=?, a KEY that means KEY=1, or a raw "r1a8".
---@param encoder luaperf.TermEncoder
---@param term string
local function apply_term(encoder, term)
  local pmu = encoder.pmu
  local written_key, equals, word = term:match("^([^=]*)(=?)(.*)")
  local pmu_term = sysfs.find_name(written_key, sysfs.terms(pmu))
  local key = pmu_term or spelling.lower(written_key)
  if word == "?" then
    encoder.unset[key] = true
    return
  end
  local raw_digits = word == "" and written_key:match("^r0?x?(%x+)$")
  local value_word = equals == "" and "1" or word
  local format
  if pmu_term then
    format = fs.line(pmu.path .. "/format/" .. pmu_term) or (key .. ":0-63")
  elseif raw_digits then
    format = "config:0-63"
    value_word = "0x" .. raw_digits
  elseif FIELDS[key] then
    format = key .. ":0-63"
  elseif IGNORED[key] then
    return
  else
    local known = tables.join(sysfs.aliases(pmu), sysfs.terms(pmu))
    errors.fail("%s has no event or term '%s'%s", pmu.name, key, spelling.suggest(key, known))
  end
  local value = parse_unsigned(value_word)
  local fits = value and set_bits(encoder.encoding, format, value)
  if not fits then
    errors.fail("the value of '%s' must be a whole number that fits %s", term, format)
  end
  encoder.unset[key] = nil
end

--- Applies a list of terms. The name of one of the PMU's events stands for the terms in its file.
---@param encoder luaperf.TermEncoder
---@param term_list string
local function apply_list(encoder, term_list)
  local pmu = encoder.pmu
  for term in term_list:gmatch("[^, ]+") do
    local bare_name = term:match("^([^=]*)=?$")
    local alias
    if bare_name and not encoder.alias then
      alias = sysfs.find_name(bare_name, sysfs.aliases(pmu))
    end
    if alias then
      encoder.alias = alias
      apply_list(encoder, fs.line(pmu.path .. "/events/" .. alias) or "")
    else
      apply_term(encoder, term)
    end
  end
end

--- Says what one count of a PMU's named event stands for, if the PMU gives it a scale.
---@param pmu luaperf.Pmu
---@param alias string
---@return string?
local function scale_note(pmu, alias)
  local path = pmu.path .. "/events/" .. alias
  local scale = fs.line(path .. ".scale")
  if scale then
    return ("one count is %s %s"):format(scale, fs.line(path .. ".unit") or "events")
  end
end

--- Returns the encoding of a list of terms. Raises on a term that the PMU does not have.
---@param pmu luaperf.Pmu
---@param term_list string
---@return luaperf.Encoding
---@return string? note It says how to read the count, if the PMU gives it a scale.
function M.encode(pmu, term_list)
  ---@type luaperf.TermEncoder
  local encoder = { pmu = pmu, encoding = { type = pmu.type, config = 0 }, unset = {} }
  apply_list(encoder, term_list)
  if next(encoder.unset) then
    errors.fail("it needs a value for '%s'", text.keys(encoder.unset)[1])
  end
  return encoder.encoding, encoder.alias and scale_note(pmu, encoder.alias)
end

return M
