-- Tests that nothing leaks, and that running out of memory at any point is handled.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- `usage` returns the open descriptors, the resident kB and the bytes in the C heap.
local PRELUDE = [[
  local core = require "luaperf.core"
  local handles = require "spec.robust.handles"
  local probe = require "probe"
  local support = require "spec.support"
  local function usage()
    collectgarbage()
    collectgarbage()
    support.eventually("the children to be reaped", function()
      return #support.children() == 0 and #core.list_directory("/proc/self/task") == 1
    end)
    local heap_bytes = probe.heap_bytes()
    local descriptors = support.open_descriptors()
    local resident_pages = tonumber(core.read_file("/proc/self/statm", 1000):match(" (%d+)"))
    return descriptors, resident_pages * 4, heap_bytes
  end
]]

-- Runs a script in a process of its own, where it must succeed and print nothing.
local function check(script, limit_s)
  local path = support.write("script.lua", PRELUDE .. script)
  local environment = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0 SCRATCH=$PWD"
  local result = support.start(("%s %s %s"):format(environment, support.lua, path)).finish(limit_s)
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

-- `make test-leaks` runs 10,000 rounds of each handle.
function T.opening_and_closing_leaks_no_descriptor_child_or_memory()
  local rounds = tonumber(os.getenv("ROUNDS") or 100)
  -- A round of all handles takes about 10 ms on a busy machine. The limit allows ten times that.
  local limit_s = support.JOB_LIMIT_S + rounds // 10
  local script = [[
    for name, use in pairs(handles) do
      for _ = 1, 100 do assert(use(), name) end
      local descriptors, resident_kb, heap_bytes = usage()
      for round = 1, ROUNDS do
        assert(use(), name)
        if round % 50 == 0 then collectgarbage() end
      end
      local descriptors_after, resident_kb_after, heap_bytes_after = usage()
      assert(descriptors_after == descriptors, name .. " leaks descriptors")
      -- A sanitizer keeps what was freed, and looks for leaks itself.
      if not probe.sanitized then
        -- Over 10,000 rounds, leaking even the smallest block in each would exceed this limit.
        local leaked_bytes = heap_bytes and heap_bytes_after - heap_bytes or 0
        local leaked_kb = resident_kb_after - resident_kb
        local message = ("%s leaks %d bytes, and %d kB in all"):format(name, leaked_bytes, leaked_kb)
        assert(leaked_bytes < 100000 and leaked_kb < 4000, message)
      end
    end]]
  check((script:gsub("ROUNDS", rounds)), limit_s)
end

function T.any_one_allocation_may_fail()
  local path = package.searchpath("luaperf.agent.core", package.cpath)
  lu.skipIf(
    not package.loadlib(path, "luaopen_faults"),
    "only the build of `make test-sanitized` can fail its allocations"
  )
  check([[
    local function faults_of(module)
      return package.loadlib(package.searchpath(module, package.cpath), "luaopen_faults")()
    end
    local in_agent, in_tool = faults_of("luaperf.agent.core"), faults_of("luaperf.core")
    for name, use in pairs(handles) do
      local function attempt() return use("file") end
      assert(attempt(), name)
      local descriptors = usage()
      local tried = 0
      for _, place in ipairs({ { in_agent, true }, { in_agent, false }, { in_tool, false } }) do
        local fail, in_lua = table.unpack(place)
        for n = 0, math.maxinteger do
          local failed, finished, result = fail(n, in_lua, attempt)
          local message = ("%s, allocation %d: %s"):format(name, n, result)
          if finished then
            assert(result, message)
          else
            assert(tostring(result):lower():find("memory"), message)
          end
          if not failed then break end
          tried = tried + 1
        end
      end
      assert(tried > 0, name .. " never allocates")
      assert(attempt(), name .. " does not recover")
      assert(not debug.gethook(), name .. " leaves a hook")
      assert(usage() == descriptors, name .. " leaks descriptors")
    end]])
  lu.assertNil(table.concat(core.list_directory(support.path()), " "):find("%.luaperf%-"))
end

return T
