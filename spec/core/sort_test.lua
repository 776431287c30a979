-- Tests core.sort_by against table.sort.
local core = require "luaperf.core"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local tables = require "luaperf.util.tables"

local T = {}

function T.any_list_is_sorted_by_its_keys_and_ties_keep_their_order()
  local uniform = random.new(1)
  for size = 0, 150 do
    local list = {}
    for place = 1, size do
      list[place] = { a = math.floor(uniform() * size / 3) - 5, b = math.floor(uniform() * 3), place = place }
    end
    local expected = tables.join(list)
    table.sort(expected, function(x, y)
      if x.a ~= y.a then
        return x.a < y.a
      elseif x.b ~= y.b then
        return x.b > y.b
      end
      return x.place < y.place
    end)
    core.sort_by(list, "a", "-b")
    lu.assertEquals(list, expected)
  end
end

return T
