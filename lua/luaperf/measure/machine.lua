--- Describes where and when a run was made.
local fs = require "luaperf.util.fs"

local M = {}

--- What a run says about itself as a whole.
---@class luaperf.Meta
---@field luaperf string The version of luaperf.
---@field date string UTC, in ISO 8601.
---@field lua string Its version, such as "Lua 5.4".
---@field lua_release string? Such as "5.4.8".
---@field gc string? The collector's mode.
---@field cpu string?
---@field core_kind string? On a CPU with several kinds of core, the one kind that the run was kept on.
---@field cpu_mhz number? From another tool: the CPU's clock rate during the run.
---@field host string? The machine's name, from tools that do not name the CPU.
---@field kernel string?
---@field commit string? The commit that was measured.
---@field dirty boolean? Tracked files differ from that commit.
---@field changes string? A digest of those differences.
---@field branch string? Absent for the main branch.
---@field subject string? The first line of the commit's message.
---@field committed integer? When the commit was made, in seconds since 1970.
---@field depth integer? How many commits lead to it along first parents, itself included.
---@field parents string[]? The parents of the commit.
---@field fork string? For a commit off the main branch, the last commit that the two share.
---@field remote string? The web address of the repository, without credentials.
---@field label string? The version to file it under, instead of the commit.
---@field skipped integer? How many targets of cases were not measured, because the store had them.
---@field request string? In a stored run, a digest of what was asked for; see history/storing.lua.
---@field try boolean? The run is filed apart from every branch.
---@field backend "perf"? An external perf did the counting.
---@field base { label: string, commit: string?, dirty: boolean? }? Only in a comparison of versions.
---@field head { label: string, commit: string?, dirty: boolean? }? Only in a comparison of versions.
---@field warnings string[]? The words of the warnings about the run as a whole.
---@field warning_codes luaperf.Warning[]? The same warnings, as codes and values.
---@field interrupted boolean? The run was stopped, and lacks cases.

--- Returns the CPU's name. An Arm kernel gives only the numbers of its maker and its design.
---@return string?
local function cpu_model()
  local info = fs.read("/proc/cpuinfo") or ""
  local name = info:match("model name%s*: ([^\n]+)")
  if name then
    return name
  end
  local maker = info:match("CPU implementer%s*: (%w+)")
  local part = info:match("CPU part%s*: (%w+)")
  if maker and part then
    return ("Arm implementer %s part %s"):format(maker, part)
  end
  return nil
end

--- Returns the fields that depend on this machine and this moment.
---@param greeting luaperf.Greeting That of the Lua that is measured.
---@return luaperf.Meta
function M.describe(greeting)
  return {
    luaperf = require("luaperf")._VERSION:match("[^ ]+$"),
    date = os.date("!%Y-%m-%dT%H:%M:%SZ") --[[@as string]],
    lua = greeting.version,
    lua_release = greeting.release,
    cpu = cpu_model(),
    kernel = fs.line("/proc/sys/kernel/osrelease"),
  }
end

return M
