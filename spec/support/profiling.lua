-- Work of a known cost, and ways to read a profile, for the profiler's tests and figures.
local core = require "luaperf.core"
local lu = require "luaunit"

local M = {}

-- A profile's total can be this much less than the CPU time. A sample that falls in the profiler's own start or
-- stop is left out, and it can stand for one of the kernel's ticks.
M.LEFT_OUT_NS = 10e6

-- Uses this many milliseconds of CPU time, nearly all of it in its own loop. It seldom reads the CPU clock.
-- On a busy CPU, each such read lets the kernel switch threads between two ticks, and a tick then misses this one.
function M.burn(ms)
  local deadline = os.clock() + ms / 1000
  repeat
    local earliest_end_ns = core.now() + (deadline - os.clock()) * 1e9
    repeat
      for _ = 1, 20000 do
      end
    until core.now() >= earliest_end_ns
  until os.clock() >= deadline
end

-- Calls a function again and again for this many milliseconds of CPU time.
function M.keep_calling(ms, fn, ...)
  local deadline = os.clock() + ms / 1000
  repeat
    fn(...)
  until os.clock() >= deadline
end

-- Returns the functions of a profile that have a name.
function M.all_named(profile, name)
  local found = {}
  for _, fn in ipairs(profile.functions) do
    if fn.name == name then
      table.insert(found, fn)
    end
  end
  return found
end

-- Returns the one function of a profile that has a name. The test fails unless there is exactly one.
function M.named(profile, name)
  local found = M.all_named(profile, name)
  lu.assertEquals(
    #found,
    1,
    ("functions named %s in:\n%s"):format(name, require("luaperf.report.profile").render(profile))
  )
  return found[1]
end

-- Returns the share of a profile's cost that is in a function and in all that it calls.
function M.share(profile, name)
  return M.named(profile, name).total / profile.total
end

-- Returns the costliest stack, as the names of its functions with " > " between them.
function M.hottest_stack(profile)
  local names = {}
  for i, place in ipairs(profile.stacks[1].frames) do
    names[i] = profile.functions[place + 1].name
  end
  return table.concat(names, " > ")
end

-- Returns whether one of a profile's warnings has some words.
function M.warns(profile, words)
  return table.concat(profile.warnings, "\n"):find(words, 1, true) ~= nil
end

return M
