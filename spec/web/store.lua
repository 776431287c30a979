-- Fills the store that is named first with 120 commits; the second argument is the subject of the 80th.
local history = require "spec.support.history"
local store <close> = require("luaperf.results.store").open(arg[1])

local NAMES = { "compile/parse", "compile/emit", "json/decode", "sort/n=1000" }

local function levels(name, number)
  if name == "compile/parse" then
    return number < 80 and 4.1e6 or 5.2e6
  elseif name == "json/decode" then
    return number < 35 and 310e3 or 270e3, number < 35 and 9100 or 8400
  end
  return name == "compile/emit" and 1.3e6 or 88e3
end

for number = 1, 120 do
  store:add(history.run(number, NAMES, levels, { subject = number == 80 and arg[2] or nil }))
end
for number = 121, 124 do
  local aside = {
    fork = history.commit(120),
    try = number == 124 or nil,
    branch = number < 124 and "faster-parser" or nil,
  }
  store:add(history.run(number, NAMES, function(name)
    return levels(name, number - 90)
  end, aside))
end
