-- Rivals are siblings: they are split off one interpreter, and are otherwise processes of their own.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local signals = require "luaperf.util.signals"
local support = require "spec.support"
local worker = require "luaperf.runtime.worker"

local T = {}

local SIGKILL = 9

local function start(original, directory)
  local started = worker.start({
    runtime = require("luaperf.runtime").default(),
    timeout_ns = 20000000000,
    locate = tostring,
    sibling_of = original,
    directory = directory,
  })
  support.after(function()
    started:close()
  end)
  return started
end

-- Returns one of a worker's files in /proc.
local function proc(one, file)
  return assert(fs.read(("/proc/%d/%s"):format(one.process:pid(), file)))
end

-- Returns the address at which a worker's stack ends. The order makes sure that the worker is running.
local function stack_of(one)
  one:call("required")
  return assert(proc(one, "maps"):match("%-(%x+) [^\n]*%[stack%]"))
end

-- Starts a worker, or skips the test if the kernel cannot split it.
local function start_or_skip()
  lu.skipIf(not require("probe").has_tid_address(), "this kernel lacks PR_GET_TID_ADDRESS")
  lu.skipIf(not require("probe").has_glibc, "only glibc's processes are split")
  return start()
end

function T.a_sibling_has_the_layout_of_its_original_and_is_our_child()
  support.write("there/file", "")
  local original = start_or_skip()
  local sibling = start(original, support.path("there"))
  lu.assertEquals(stack_of(sibling), stack_of(original))
  local pid, parent, group = proc(sibling, "stat"):match("^(%d+) %b() . (%d+) (%d+)")
  lu.assertEquals({ tonumber(parent), group }, { core.pid(), pid })
  lu.assertEquals(core.real_path("/proc/" .. pid .. "/cwd"), core.real_path(support.path("there")))
  original.process:signal(SIGKILL)
  lu.assertStrContains(worker.try(stack_of, original).message, "died of SIGKILL")
  sibling:call("required")
  sibling.process:signal(signals.SIGTERM)
  lu.assertStrContains(worker.try(stack_of, sibling).message, "died of SIGTERM")
end

function T.a_worker_that_cannot_be_a_sibling_is_started_afresh()
  local original = start()
  lu.assertStrContains(
    worker.try(start, original, support.path("absent")).message,
    "No such file or directory"
  )
  original:call("required")
  original.process:signal(SIGKILL)
  lu.assertIsTable(start(original):call("required"))
end

-- The lone target's workers are not siblings. Under a sanitizer, Lua still gives them the same seed.
function T.workers_know_their_own_thread_and_draw_their_own_numbers()
  local result = support.run_spec([[
    local function setup()
      assert(require("probe").knows_own_thread())
      local name = "drawn-" .. math.random(0)
      assert(not io.open(name))
      io.open(name, "w"):close()
    end
    return { { name = "rivals", targets = { a = os.clock, b = os.clock, c = os.clock }, setup = setup },
      { name = "lone", run = os.clock, setup = setup } }]])
  lu.assertEquals(result.status, 0, result.stderr)
end

function T.a_sibling_shares_no_page_of_its_heap()
  lu.skipIf(require("probe").sanitized, "a sanitizer keeps its heap elsewhere")
  local original = start_or_skip()
  for _, one in ipairs({ start(original), original }) do
    one:call("required")
    lu.assertEquals(proc(one, "smaps"):match("%[heap%].-Shared_Dirty: +(%d+)"), "0")
  end
end

return T
