--- Lists the events that have the same name on every machine. The kernel knows each by a `type`, which is its
--- family, and a `config`, which picks one of that family.
local spelling = require "luaperf.agent.spelling"

local M = {}

-- These are the types of event, from linux/perf_event.h.
M.HARDWARE = 0
M.SOFTWARE = 1
M.TRACEPOINT = 2
M.CACHE = 3
M.RAW = 4

---@class luaperf.GenericEvent: luaperf.NamedEvent
---@field type integer?
---@field config integer?

---@type luaperf.GenericEvent[]
M.list = {}

--- Adds events of the kernel to the list.
---@param kind string
---@param event_type integer
---@param rows [integer, string, string, string?][] Each has a config, a name, a description and an alias.
local function add(kind, event_type, rows)
  for _, row in ipairs(rows) do
    local config, name, description, alias = table.unpack(row)
    table.insert(M.list, {
      kind = kind,
      type = event_type,
      config = config,
      name = name,
      description = description,
      alias = alias,
    })
  end
end

---@param name string
---@param description string
local function add_lua(name, description)
  table.insert(M.list, { kind = "lua", name = name, description = description })
end

add_lua("lua.instructions", "VM instructions run; counting them slows the code")
add_lua("lua.allocations", "Blocks that Lua allocated or grew")
add_lua("lua.bytes", "Bytes that Lua allocated; frees are not subtracted")
add_lua("lua.collections", "Collector cycles, minor ones included")
add_lua("lua.peak", "The most that the Lua heap rose above its level at the start, in bytes")

add("software", M.SOFTWARE, {
  { 1, "task-clock", "Time on a CPU, in ns" },
  { 0, "cpu-clock", "Time by each CPU's own timer, in ns" },
  { 2, "page-faults", "Page faults of any kind", "faults" },
  { 5, "minor-faults", "Page faults served from memory" },
  { 6, "major-faults", "Page faults that waited for a disk" },
  { 3, "context-switches", "Times that a task left its CPU", "cs" },
  { 4, "cpu-migrations", "Moves to another CPU", "migrations" },
  { 11, "cgroup-switches", "Switches to a task of another cgroup" },
  { 7, "alignment-faults", "Unaligned accesses that the kernel repaired" },
  { 8, "emulation-faults", "Instructions that the kernel emulated" },
})

add("hardware", M.HARDWARE, {
  { 0, "cycles", "CPU cycles", "cpu-cycles" },
  { 1, "instructions", "Machine instructions retired" },
  { 2, "cache-references", "Cache accesses, usually of the last level" },
  { 3, "cache-misses", "Cache misses, usually of the last level" },
  { 4, "branches", "Branches retired", "branch-instructions" },
  { 5, "branch-misses", "Branches that were mispredicted" },
  { 6, "bus-cycles", "Bus cycles" },
  { 7, "stalled-cycles-frontend", "Cycles with nothing to issue", "idle-cycles-frontend" },
  { 8, "stalled-cycles-backend", "Cycles waiting to execute or retire", "idle-cycles-backend" },
  { 9, "ref-cycles", "Cycles at the nominal frequency" },
})

-- The config of a cache event has the cache in its first byte, the operation in its second, and
-- whether only misses count in its third.
local LOAD = { config = 0 << 8, singular = "load", plural = "loads" }
local STORE = { config = 1 << 8, singular = "store", plural = "stores" }
local PREFETCH = { config = 2 << 8, singular = "prefetch", plural = "prefetches" }
local MISSES = 1 << 16

local CACHES = {
  { config = 0, name = "L1-dcache", title = "Level 1 data cache", operations = { LOAD, STORE, PREFETCH } },
  { config = 1, name = "L1-icache", title = "Level 1 instruction cache", operations = { LOAD, PREFETCH } },
  { config = 2, name = "LLC", title = "Last-level cache", operations = { LOAD, STORE, PREFETCH } },
  { config = 3, name = "dTLB", title = "Data TLB", operations = { LOAD, STORE, PREFETCH } },
  { config = 4, name = "iTLB", title = "Instruction TLB", operations = { LOAD } },
  { config = 5, name = "branch", title = "Branch predictor", operations = { LOAD } },
  { config = 6, name = "node", title = "Local memory node", operations = { LOAD, STORE, PREFETCH } },
}

for _, cache in ipairs(CACHES) do
  for _, operation in ipairs(cache.operations) do
    local config = cache.config | operation.config
    local description = ("%s: %s"):format(cache.title, operation.plural)
    add("cache", M.CACHE, {
      { config, ("%s-%s"):format(cache.name, operation.plural), description },
      {
        config | MISSES,
        ("%s-%s-misses"):format(cache.name, operation.singular),
        description .. " that missed",
      },
    })
  end
end

local by_name = {}
for _, known in ipairs(M.list) do
  by_name[spelling.lower(known.name)] = known
  by_name[known.alias or known.name] = known
end

--- Returns the generic event that has this name or alias, in any letter case.
---@param name string
---@return luaperf.GenericEvent?
function M.find(name)
  return by_name[spelling.lower(name)]
end

--- Returns the config that counts a hardware or cache event on one kind of core of a hybrid CPU.
--- The kernel takes the PMU's type from the upper 32 bits.
---@param config integer
---@param pmu luaperf.Pmu
---@return integer
function M.on_pmu(config, pmu)
  return config | (pmu.type << 32)
end

return M
