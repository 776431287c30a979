--- The events that have the same name on every machine.
local M = {}

M.HARDWARE, M.SOFTWARE, M.TRACEPOINT, M.CACHE, M.RAW = 0, 1, 2, 3, 4

---@class luaperf.GenericEvent
---@field name string
---@field alias string?
---@field kind "software"|"hardware"|"cache"|"lua"
---@field description string
---@field type integer?
---@field config integer?

---@type luaperf.GenericEvent[]
M.list = {}

---@param kind string
---@param type integer?
---@param rows [integer|false, string, string, string?][] Config, name, description, alias.
local function add(kind, type, rows)
  for _, row in ipairs(rows) do
    local config, name, description, alias = table.unpack(row)
    M.list[#M.list + 1] = {
      kind = kind,
      type = type,
      config = config or nil,
      name = name,
      description = description,
      alias = alias,
    }
  end
end

add("lua", nil, {
  { false, "lua.instructions", "VM instructions run; counting them slows the code" },
  { false, "lua.allocations", "Blocks that Lua allocated or grew" },
  { false, "lua.bytes", "Bytes that Lua allocated; frees are not subtracted" },
  { false, "lua.collections", "Collector cycles, minor ones included" },
})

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

local OPERATIONS = { { "load", "loads" }, { "store", "stores" }, { "prefetch", "prefetches" } }

-- Each with the operations that it can have.
for id, cache in ipairs({
  { "L1-dcache", "Level 1 data cache", 1, 2, 3 },
  { "L1-icache", "Level 1 instruction cache", 1, 3 },
  { "LLC", "Last-level cache", 1, 2, 3 },
  { "dTLB", "Data TLB", 1, 2, 3 },
  { "iTLB", "Instruction TLB", 1 },
  { "branch", "Branch predictor", 1 },
  { "node", "Local memory node", 1, 2, 3 },
}) do
  for i = 3, #cache do
    local one, many = table.unpack(OPERATIONS[cache[i]])
    local config = id - 1 | cache[i] - 1 << 8
    add("cache", M.CACHE, {
      { config, ("%s-%s"):format(cache[1], many), ("%s: %s"):format(cache[2], many) },
      {
        config | 1 << 16,
        ("%s-%s-misses"):format(cache[1], one),
        ("%s: %s that missed"):format(cache[2], many),
      },
    })
  end
end

return M
