-- Fills a store with 120 commits, a branch and a try run, for the tests of its page.
-- Usage: store.lua STORE SUBJECT [NAME]
-- SUBJECT is that of the 80th commit. The benchmark NAME states that its metrics are better when higher.
local history = require "spec.support.history"
local stores = require "luaperf.history.store"

local url, subject, better_when_higher = ...
local store <close> = stores.open(url)

local NAMES = { "compile/parse", "compile/emit", "json/decode", "sort/n=1000" }

-- Returns a benchmark's time at a commit, and its instructions if those change.
local function levels(name, number)
  if name == "compile/parse" then
    return number < 80 and 4.1e6 or 5.2e6
  elseif name == "json/decode" and number < 35 then
    return 310e3, 9100
  elseif name == "json/decode" then
    return 270e3, 8400
  elseif name == "compile/emit" then
    return 1.3e6
  end
  return 88e3
end

for number = 1, 120 do
  local run = history.run(number, NAMES, levels, number == 80 and { subject = subject } or {})
  for _, entry in ipairs(run.benchmarks) do
    if entry.benchmark_name == better_when_higher then
      entry.better = { runtime = "higher", ["lua.instructions"] = "higher" }
    end
  end
  store:add(run)
end

-- The branch and the try run are back at the levels of the earliest commits.
local function early_levels(name)
  return levels(name, 1)
end

local fork = history.commit(120)
for number = 121, 123 do
  store:add(history.run(number, NAMES, early_levels, { fork = fork, branch = "faster-parser" }))
end
store:add(history.run(124, NAMES, early_levels, { fork = fork, try = true }))
