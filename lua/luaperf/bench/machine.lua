--- Describes where and when a run was made.
local fs = require "luaperf.util.fs"

local M = {}

---@class luaperf.Meta
---@field luaperf string
---@field date string UTC, in ISO 8601.
---@field lua string
---@field gc string?
---@field cpu string?
---@field host string? In place of the CPU, from tools that name only that.
---@field kernel string?
---@field commit string? Of the current directory's git repository.
---@field dirty boolean? Tracked files differ from that commit.
---@field changes string? A digest of how.
---@field branch string? Unless it is the main one.
---@field subject string? Of the commit, as are the next three.
---@field committed integer? In seconds since 1970.
---@field depth integer? Its first parents, and itself.
---@field fork string? Off the main branch: the last commit that they share.
---@field label string? The version to file it under, instead of the commit.
---@field skipped integer? Targets of cases that were not measured, because the store had them.
---@field try boolean? It is filed apart from every branch.
---@field backend "perf"? An external perf did the counting.
---@field base { label: string, commit: string?, dirty: boolean? }? In a comparison of versions.
---@field head { label: string, commit: string?, dirty: boolean? }?
---@field warnings string[]? About the run as a whole.
---@field interrupted boolean? The run was stopped, and lacks cases.

---@return string?
local function cpu_model()
  local info = fs.read("/proc/cpuinfo") or ""
  local maker, part = info:match("CPU implementer%s*: (%w+)"), info:match("CPU part%s*: (%w+)")
  return info:match("model name%s*: ([^\n]+)")
    or maker and part and ("Arm implementer %s part %s"):format(maker, part)
end

---@return luaperf.Meta
function M.describe()
  return {
    luaperf = require("luaperf")._VERSION:match("[^ ]+$"),
    date = os.date("!%Y-%m-%dT%H:%M:%SZ") --[[@as string]],
    lua = _VERSION,
    cpu = cpu_model(),
    kernel = fs.line("/proc/sys/kernel/osrelease"),
  }
end

return M
