--- Numbers for people to read, with a decimal point in every locale.
local M = {}

---@type table<string, [number, string][]>
local SCALES = {
  ns = { { 1, " ns" }, { 1e3, " µs" }, { 1e6, " ms" }, { 1e9, " s" } },
  bytes = { { 1, " B" }, { 1e3, " kB" }, { 1e6, " MB" }, { 1e9, " GB" }, { 1e12, " TB" } },
  count = { { 1, "" }, { 1e3, "k" }, { 1e6, "M" }, { 1e9, "G" }, { 1e12, "T" } },
}

---@param value number
---@param decimals integer
---@return string
function M.fixed(value, decimals)
  if value ~= value then
    return "nan"
  elseif math.abs(value) == math.huge then
    return value > 0 and "inf" or "-inf"
  end
  return (("%." .. decimals .. "f"):format(value):gsub("[^0-9-]+", "."))
end

--- Three significant digits.
---@param value number
---@return string
function M.significant(value)
  local exponent = tonumber(("%.2e"):format(value):match("e(.*)"))
  if value == 0 or not exponent then
    return M.fixed(value, 0)
  elseif exponent < -5 or exponent > 14 then
    return (("%.2e"):format(value):gsub("[^0-9e+-]+", "."))
  end
  local step = 10 ^ math.max(exponent - 2, 0)
  return M.fixed(step > 1 and (value / step + 0.5) // 1 * step or value, math.max(2 - exponent, 0) // 1 | 0)
end

--- The divisor and suffix that suit a value.
---@param value number
---@param unit? string
---@return number divisor
---@return string suffix
function M.scale(value, unit)
  local scales = SCALES[unit] or SCALES.count
  local chosen = scales[1]
  for _, scale in ipairs(scales) do
    chosen = math.abs(value + 0.0) >= scale[1] * 0.9995 and scale or chosen
  end
  return chosen[1], chosen[2] .. ((SCALES[unit] or not unit) and "" or " " .. unit)
end

--- Such as "8.12 µs", "1.50 kB" or "12.3k".
---@param value number
---@param unit? string
---@return string
function M.quantity(value, unit)
  local divisor, suffix = M.scale(value, unit)
  return M.significant(value / divisor) .. suffix
end

--- Every digit of a whole number, such as "12,345 B". Others get three digits.
---@param value number
---@param unit? string
---@return string
function M.whole(value, unit)
  local integer = math.tointeger(value)
  if not integer then
    return M.quantity(value, unit)
  end
  local sign, digits = tostring(integer):match("(-?)(.*)")
  local grouped = digits:reverse():gsub("...", "%0,"):reverse():gsub("^,", "")
  return sign .. grouped .. select(2, M.scale(0, unit))
end

--- Such as "0.35%", "4.1%" or "12%".
---@param share number 1 is 100%.
---@return string
function M.percent(share)
  local size = math.abs(share * 100)
  return M.fixed(share * 100, size < 0.995 and 2 or size < 9.95 and 1 or 0) .. "%"
end

return M
