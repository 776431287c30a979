-- Finds the commonest words of a made-up text. Try: luaperf profile examples/profiling/words.lua
local SYLLABLES = { "ka", "lo", "Mi", "ren", "tu", "sha", "Vo", "ne" }

local function make_line()
  local words = {}
  for i = 1, 12 do
    words[i] = SYLLABLES[math.random(8)] .. SYLLABLES[math.random(8)] .. SYLLABLES[math.random(8)]
  end
  return table.concat(words, " ")
end

local function lines(count)
  return coroutine.wrap(function()
    for _ = 1, count do
      coroutine.yield(make_line())
    end
  end)
end

local function count_words(counts, line)
  for word in line:lower():gmatch("%a+") do
    counts[word] = (counts[word] or 0) + 1
  end
end

local function commonest(counts)
  local words = {}
  for word in pairs(counts) do
    table.insert(words, word)
  end
  table.sort(words, function(a, b)
    return counts[a] > counts[b]
  end)
  return words[1]
end

local counts = {}
for _ = 1, 300 do
  for line in lines(400) do
    count_words(counts, line)
  end
  commonest(counts)
end
