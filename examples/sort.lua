-- Measures what a comparison function adds to table.sort. Sorting changes its input, so `prepare` restores
-- it before each call.

local function ascending(a, b)
  return a < b
end

---@type luaperf.Benchmark[]
return {
  {
    name = "sort",
    params = { n = { 100, 2000 } },
    setup = function(params)
      local numbers = {}
      for i = 1, params.n do
        numbers[i] = i * 7919 % 10007
      end
      return { numbers = numbers, scratch = {} }
    end,
    prepare = function(state)
      return table.move(state.numbers, 1, #state.numbers, 1, state.scratch)
    end,
    targets = {
      builtin = function(list)
        table.sort(list)
        return list
      end,
      comparator = function(list)
        table.sort(list, ascending)
        return list
      end,
    },
    check = function(list)
      for i = 2, #list do
        assert(list[i - 1] <= list[i], "not sorted")
      end
    end,
  },
}
