-- Gates changes whose cost does not show in the usual call of a young process, and counts the right statuses.
local core = require "luaperf.core"
local tools = require "spec.figures.accuracy.tools"

local M = {}

-- Each version's module starts with this. `work(n)` takes about n microseconds.
local PRELUDE = [[
local M = {}
local function work(n)
  local sum = 0
  for i = 1, n * 120 do sum = (sum * 31 + i) % 1000003 end
  return sum
end
]]

local NUMBERS = "local list = {} for i = 1, 2000 do list[i] = i * 7919 % 10007 end return list"
local OPEN_FILE =
  [[local file = io.tmpfile() file:write(("a line of text\n"):rep(500)) file:seek("set") return file]]

local READ_LINES = "function M.run(file) for line in file:lines() do work(%d) end end"

local LISTENERS = [[
local listeners = {}
function M.run()
  work(200)
  listeners[#listeners + 1] = work
  for i = 1, #listeners do if not listeners[i] then return end end
  %s
end]]

-- `base` and `head` define M.run. `setup` is the body of the spec's. `statuses` are the right ones.
M.CHANGES = {
  {
    name = "reads a file to its end, 8 times slower",
    setup = OPEN_FILE,
    base = READ_LINES:format(1),
    head = READ_LINES:format(8),
    statuses = { [3] = true },
  },
  {
    name = "sorts its input by insertion",
    setup = NUMBERS,
    base = "M.run = table.sort",
    head = [[function M.run(list)
      for i = 2, #list do
        local value, j = list[i], i - 1
        while j > 0 and list[j] > value do list[j + 1] = list[j] j = j - 1 end
        list[j + 1] = value
      end
    end]],
    statuses = { [3] = true },
  },
  {
    name = "no longer removes its listener",
    base = LISTENERS:format("listeners[#listeners] = nil"),
    head = LISTENERS:format(""),
    statuses = { [3] = true },
  },
  {
    name = "keeps 4 kB on every 1,000th call",
    base = "function M.run() work(100) end",
    head = [[local calls, kept = 0, nil
      function M.run()
        work(100)
        calls = calls + 1
        if calls % 1000 == 0 then kept = { ("x"):rep(4000), kept } end
      end]],
    threshold = "lua.bytes=0%",
    statuses = { [3] = true },
  },
  {
    name = "pauses at random in one call of 1,500",
    base = "function M.run() work(100) end",
    head = "function M.run() work(100) if math.random(1500) == 1 then work(150000) end end",
    statuses = { [1] = true, [3] = true },
  },
  {
    name = "keeps what base lets go",
    base = "local last function M.run() work(20) last = { false } end",
    head = "local last function M.run() work(20) last = { last } end",
    threshold = "lua.retained=0%",
    statuses = { [3] = true },
  },
  {
    name = "adds a lazy require, and fills a cache once",
    base = "function M.run() work(100) end",
    head = [[local cache
      function M.run()
        if not cache then
          cache = { require "dkjson" }
          for i = 1, 20000 do cache[i + 1] = tostring(i) end
        end
        work(100)
      end]],
    statuses = { [0] = true },
  },
}

-- Returns the gate's exit status for a change.
function M.status(change)
  local spec = "return { { name = 'case', setup = function() %s end, run = require('workload').run } }"
  tools.write_files({
    ["base/workload.lua"] = PRELUDE .. change.base .. "\nreturn M",
    ["head/workload.lua"] = PRELUDE .. change.head .. "\nreturn M",
    ["spec.lua"] = spec:format(change.setup or ""),
  })
  return tools.status("--no-profile", "--fail-over=" .. (change.threshold or "5%"))
end

-- Runs `count` trials of each change, and prints how many had a right status.
function M.run(count, state)
  for _, change in ipairs(M.CHANGES) do
    local statuses = {}
    local right = 0
    local started_ns = core.now()
    for trial = 1, count do
      statuses[trial] = M.status(change)
      right = right + (change.statuses[statuses[trial]] and 1 or 0)
    end
    local seconds = (core.now() - started_ns) / 1e9 / count
    local line = "  %-52s right in %2d of %d; %4.1f s each; statuses %s"
    print(line:format(change.name .. ", " .. state, right, count, seconds, table.concat(statuses)))
    io.stdout:flush()
  end
end

return M
