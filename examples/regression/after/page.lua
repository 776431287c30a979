-- Writes a list of orders as an HTML table.
-- This version is tidied: the functions have moved, and `escape` has its own table. One of those edits is slow.
local M = {}

local function price(cents)
  return ("%d.%02d"):format(cents // 100, cents % 100)
end

local function escape(text)
  local entities = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }
  return (text:gsub("[&<>\"']", entities))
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
