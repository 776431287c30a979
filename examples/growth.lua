-- How the time grows with the size of the input, and how many items and bytes a second that makes.
--   luaperf run examples/growth.lua

local function make_words(params)
  local words = {}
  for i = 1, params.n do
    words[i] = ("word%05d"):format(i)
  end
  return words
end

---@type luaperf.Benchmark[]
return {
  {
    name = "unique",
    params = { n = { 16, 64, 256, 1024, 4096 } },
    complexity = "n",
    time = 0.5,
    setup = make_words,
    throughput = function(params, words)
      return { items = params.n, bytes = #table.concat(words) }
    end,
    baseline = "set",
    targets = {
      set = function(words)
        local seen = {}
        local count = 0
        for _, word in ipairs(words) do
          count = count + (seen[word] and 0 or 1)
          seen[word] = true
        end
        return count
      end,
      scan = function(words)
        local count = 0
        for i, word in ipairs(words) do
          local first = 1
          while words[first] ~= word do
            first = first + 1
          end
          count = count + (first == i and 1 or 0)
        end
        return count
      end,
    },
    check = function(count, words)
      return count == #words
    end,
  },
}
