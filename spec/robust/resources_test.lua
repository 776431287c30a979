-- Leaks, and running out of memory.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local PRELUDE = [[
  local core, handles, support = require "luaperf.core", require "spec.robust.handles", require "spec.support"
  local function state()
    collectgarbage() collectgarbage()
    support.eventually("the children to be reaped", function()
      return not support.children()[1] and #core.list_directory("/proc/self/task") == 1
    end)
    local heap_bytes = require("probe").heap_bytes()
    return support.open_descriptors(), tonumber(io.lines("/proc/self/statm", "a")():match(" (%d+)")) * 4, heap_bytes
  end
]]

local function check(script)
  local result = support.shell(
    ("GLIBC_TUNABLES=glibc.malloc.tcache_count=0 SCRATCH=$PWD %s %s"):format(
      support.lua,
      support.write("script.lua", PRELUDE .. script)
    )
  )
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

-- `make test-leaks` has 10,000 rounds of each.
function T.opening_and_closing_leaks_no_descriptor_child_or_memory()
  check([[
    local rounds, sanitized = tonumber(os.getenv("ROUNDS") or 100), require("probe").sanitized
    for name, use in pairs(handles) do
      for _ = 1, 100 do assert(use(), name) end
      local descriptors, resident_kb, heap_bytes = state()
      for round = 1, rounds do
        assert(use(), name)
        if round % 50 == 0 then collectgarbage() end
      end
      local after, after_kb, after_bytes = state()
      assert(after == descriptors, name .. " leaks descriptors")
      -- A sanitizer keeps what was freed, and looks for leaks itself. The least block in each round would show.
      assert(sanitized or after_bytes < heap_bytes + 100000 and after_kb < resident_kb + 4000,
        ("%s leaks %d bytes, and %d kB in all"):format(name, after_bytes - heap_bytes, after_kb - resident_kb))
    end]])
end

function T.any_one_allocation_may_fail()
  local path = package.searchpath("luaperf.core", package.cpath)
  lu.skipIf(
    not package.loadlib(path, "luaopen_faults"),
    "only the build of `make test-sanitized` can fail its allocations"
  )
  check(([[
    local fail = package.loadlib(%q, "luaopen_faults")()
    for name, use in pairs(handles) do
      local function attempt() return use("file") end
      assert(attempt(), name)
      local descriptors, tried = state(), 0
      for _, in_lua in ipairs({ true, false }) do
        for n = 0, math.maxinteger do
          local failed, finished, result = fail(n, in_lua, attempt)
          local right = finished and result or not finished and tostring(result):lower():find("memory")
          assert(right, ("%%s, allocation %%d: %%s"):format(name, n, result))
          if not failed then break end
          tried = tried + 1
        end
      end
      assert(tried > 0 and attempt() and not debug.gethook() and state() == descriptors, name)
    end]]):format(path))
  lu.assertNil(table.concat(core.list_directory(support.path()), " "):find("%.luaperf%-"))
end

return T
