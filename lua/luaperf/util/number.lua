--- Formats numbers for people to read. The decimal mark is a point in every locale.
local M = {}

--- For each unit, the divisors and their suffixes, from the smallest up.
---@type table<string, [number, string][]>
local SCALES = {
  ns = { { 1, " ns" }, { 1e3, " µs" }, { 1e6, " ms" }, { 1e9, " s" } },
  bytes = { { 1, " B" }, { 1e3, " kB" }, { 1e6, " MB" }, { 1e9, " GB" }, { 1e12, " TB" } },
  count = { { 1, "" }, { 1e3, "k" }, { 1e6, "M" }, { 1e9, "G" }, { 1e12, "T" } },
  ["bytes/s"] = { { 1, " B/s" }, { 1e3, " kB/s" }, { 1e6, " MB/s" }, { 1e9, " GB/s" }, { 1e12, " TB/s" } },
}

--- At three significant digits, anything from this up is rounded to 1.00.
local ROUNDS_TO_ONE = 0.9995

--- Formats a number with a given count of decimals, or as "nan", "inf" or "-inf".
---@param value number
---@param decimals integer
---@return string
function M.fixed(value, decimals)
  if value ~= value then
    return "nan"
  elseif math.abs(value) == math.huge then
    return value > 0 and "inf" or "-inf"
  end
  local in_locale = ("%." .. decimals .. "f"):format(value)
  return (in_locale:gsub("[^0-9-]+", "."))
end

--- Formats a number with three significant digits. A very large or small one gets an exponent.
---@param value number
---@return string
function M.significant(value)
  local scientific = ("%.2e"):format(value)
  local exponent = tonumber(scientific:match("e(.*)")) --[[@as integer?]]
  if value == 0 or not exponent then
    return M.fixed(value, 0)
  elseif exponent < -5 or exponent > 14 then
    return (scientific:gsub("[^0-9e+-]+", "."))
  elseif exponent > 2 then
    local step = 10 ^ (exponent - 2)
    return M.fixed((value / step + 0.5) // 1 * step, 0)
  end
  return M.fixed(value, 2 - exponent)
end

--- Returns the divisor and the suffix that suit a value, such as 1000 and " µs".
---@param value number
---@param unit? string A unit that has no scales of its own is scaled as a count, and follows the suffix.
---@return number divisor
---@return string suffix
function M.scale(value, unit)
  local scales = SCALES[unit] or SCALES.count
  local size = math.abs(value + 0.0)
  local chosen = scales[1]
  for _, scale in ipairs(scales) do
    if size >= scale[1] * ROUNDS_TO_ONE then
      chosen = scale
    end
  end
  if unit and not SCALES[unit] then
    return chosen[1], chosen[2] .. " " .. unit
  end
  return chosen[1], chosen[2]
end

--- Formats a value with three digits and its unit, such as "8.12 µs", "1.50 kB" or "12.3k".
---@param value number
---@param unit? string
---@return string
function M.quantity(value, unit)
  local divisor, suffix = M.scale(value, unit)
  return M.significant(value / divisor) .. suffix
end

--- Formats a whole number with all its digits, such as "12,345 B". Any other number gets three digits.
---@param value number
---@param unit? string
---@return string
function M.whole(value, unit)
  local integer = math.tointeger(value)
  if not integer then
    return M.quantity(value, unit)
  end
  local sign, digits = tostring(integer):match("(-?)(.*)")
  local grouped_from_right = digits:reverse():gsub("...", "%0,")
  local grouped = grouped_from_right:reverse():gsub("^,", "")
  local _, suffix = M.scale(0, unit)
  return sign .. grouped .. suffix
end

--- Formats a share as a percentage, such as "0.35%", "4.1%" or "12%".
---@param share number A share of 1 is 100%.
---@return string
function M.percent(share)
  local percent = share * 100
  local decimals = 0
  if math.abs(percent) < 0.995 then
    decimals = 2
  elseif math.abs(percent) < 9.95 then
    decimals = 1
  end
  return M.fixed(percent, decimals) .. "%"
end

return M
