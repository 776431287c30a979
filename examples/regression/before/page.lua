-- Writes a list of orders as an HTML table.
local M = {}

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

local function escape(text)
  return (text:gsub('[&<>"]', ENTITIES))
end

local function price(cents)
  return ("%d.%02d"):format(cents // 100, cents % 100)
end

local function row(order)
  return "<tr><td>" .. escape(order.item) .. "</td><td>" .. price(order.cents) .. "</td></tr>"
end

function M.render(orders)
  local rows = {}
  for i, order in ipairs(orders) do
    rows[i] = row(order)
  end
  return "<table>\n" .. table.concat(rows, "\n") .. "\n</table>"
end

return M
