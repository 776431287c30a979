--- Encodes the terms of an event such as cpu/event=0x3c,umask=0/, by the PMU's own description.
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local sysfs = require "luaperf.counters.sysfs"
local text = require "luaperf.util.text"

local M = {}

local FIELDS = { config = true, config1 = true, config2 = true }

--- These shape sampling or output, and change no count.
local IGNORED = { period = true, freq = true, name = true }

---@param word string
---@return integer? value All 64 bits.
local function unsigned(word)
  local hex, decimal = word:match("^0[xX]0*(%x+)$"), word:match("^%d+$")
  return hex and #hex <= 16 and tonumber(hex, 16) or decimal and math.tointeger(tonumber(decimal)) or nil
end

--- Spreads a value over the bits that a format such as "config:0-7,32-35" names.
---@param encoding luaperf.Encoding
---@param format string
---@param value integer
---@return boolean fits
local function place(encoding, format, value)
  local field, ranges = format:match("^(%w+):(.*)")
  if not FIELDS[field] then
    return false
  end
  for _, bit in ipairs(sysfs.cpu_list(ranges) or {}) do
    encoding[field], value = (encoding[field] or 0) & ~(1 << bit) | (value & 1) << bit, value >> 1
  end
  return value == 0
end

---@param pmu luaperf.Pmu
---@param encoding luaperf.Encoding
---@param terms string
---@param state { unset: table<string, true>, alias: string? }
local function apply(pmu, encoding, terms, state)
  for term in terms:gmatch("[^, ]+") do
    local key, word = term:match("^([^=]*)=?(.*)")
    local alias = not state.alias and word == "" and sysfs.spelled(key, sysfs.aliases(pmu))
    local name, raw = sysfs.spelled(key, sysfs.terms(pmu)), word == "" and key:match("^r0?x?(%x+)$")
    key = name or text.lower(key)
    if alias then
      state.alias = alias
      apply(pmu, encoding, fs.line(pmu.path .. "/events/" .. alias) or "", state)
    elseif word == "?" then
      state.unset[key] = true
    elseif name or FIELDS[key] or raw then
      local format = name and fs.line(pmu.path .. "/format/" .. name) or (raw and "config" or key) .. ":0-63"
      local value = unsigned(raw and not name and "0x" .. raw or term:find("=") and word or "1")
      if not (value and place(encoding, format, value)) then
        errors.fail("the value of '%s' must be a whole number that fits %s", term, format)
      end
      state.unset[key] = nil
    elseif not IGNORED[key] then
      local known =
        table.move(sysfs.terms(pmu), 1, #sysfs.terms(pmu), #sysfs.aliases(pmu) + 1, sysfs.aliases(pmu))
      errors.fail("%s has no event or term '%s'%s", pmu.name, key, text.suggest(key, known))
    end
  end
end

--- Raises on a term that the PMU does not have.
---@param pmu luaperf.Pmu
---@param terms string
---@return luaperf.Encoding
---@return string? note How to read the count, if the PMU gives it a scale.
function M.encode(pmu, terms)
  local encoding, state = { type = pmu.type, config = 0 }, { unset = {} }
  apply(pmu, encoding, terms, state)
  if next(state.unset) then
    errors.fail("it needs a value for '%s'", text.keys(state.unset)[1])
  end
  local described = state.alias and pmu.path .. "/events/" .. state.alias
  local scale = described and fs.line(described .. ".scale")
  return encoding, scale and ("one count is %s %s"):format(scale, fs.line(described .. ".unit") or "events")
end

return M
