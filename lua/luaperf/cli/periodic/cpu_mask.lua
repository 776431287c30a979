--- Parses the argument of `luaperf periodic --cpumask`, which is a decimal bit mask of any length.
local M = {}

--- This many digits hold a bit for each of the 8192 CPUs that luaperf can count on.
local MAX_DIGITS = 2500

--- Divides a decimal number by two. It is a string, because it may not fit in an integer.
---@param digits string
---@return string quotient
---@return integer remainder
local function halve(digits)
  local remainder = 0
  local quotient = digits:gsub("%d", function(digit)
    local value = remainder * 10 + tonumber(digit)
    remainder = value % 2
    return value // 2
  end)
  return quotient, remainder
end

--- Returns the CPUs whose bits are set, "all" for -1, or nil if the word is not a mask.
---@param mask string
---@return integer[]|"all"|nil
function M.parse(mask)
  if mask == "-1" then
    return "all"
  elseif not mask:find("^%d+$") or #mask > MAX_DIGITS then
    return nil
  end
  local cpus = {}
  local cpu = 0
  while mask:find("[1-9]") do
    local bit
    mask, bit = halve(mask)
    if bit == 1 then
      table.insert(cpus, cpu)
    end
    cpu = cpu + 1
  end
  return cpus
end

return M
