-- The workloads of the trials. Each takes a number of units of work, and returns a function that does them.
-- That function takes about 0.1 ms for 100 units, and 1% more for 101.
local M = {}

M.names = { "arithmetic", "C module", "table churn", "dkjson" }
-- The C module is built only for the Lua of the tests.
M.portable_names = { "arithmetic", "table churn", "dkjson" }
M.allocates = { ["table churn"] = true, dkjson = true }

M["arithmetic"] = function(units)
  return function()
    local sum = 0
    for i = 1, units * 120 do
      sum = (sum * 31 + i) % 1000003
    end
    return sum
  end
end

M["C module"] = function(units)
  local work = require("probe").work
  return function()
    return work(units * 500)
  end
end

M["table churn"] = function(units)
  return function()
    local last
    for _ = 1, units do
      for i = 1, 8 do
        last = { i, i + 1, name = "cell" }
      end
    end
    return last
  end
end

M["dkjson"] = function(units)
  local decode = require("dkjson").decode
  return function()
    local value
    for _ = 1, units do
      value = decode("[1]")
    end
    return value
  end
end

-- Returns the function of a workload. With `nth`, every nth call does `spike_units` more units. With `strings`,
-- that many are kept alive.
function M.make(name, units, nth, spike_units, strings)
  M.kept = {}
  for i = 1, strings or 0 do
    M.kept[i] = "kept " .. i
  end
  local body = M[name](units)
  if not nth then
    return body
  end
  local spike = M[name](spike_units)
  local calls = 0
  return function()
    calls = calls + 1
    if calls % nth == 0 then
      spike()
    end
    return body()
  end
end

return M
