--- Pairs the places that kept code from being compiled in two versions. Pure. It runs in the tool.
local alignment = require "luaperf.profile.alignment"
local tables = require "luaperf.util.tables"

local M = {}

---@alias luaperf.PlaceMatch { base: luaperf.JitPlace?, head: luaperf.JitPlace? }

--- Returns the name that each source of head has in base.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return table<string, string>
local function base_sources(base, head, matches)
  local names = {}
  for _, match in ipairs(matches) do
    if match.base and match.head then
      local source = head.functions[match.head + 1].source
      names[source] = base.sources[source] and source or base.functions[match.base + 1].source
    end
  end
  return names
end

--- Returns a function that tells whether a place of base is one of head. It is if both have the same reason, and are
--- on a line that is unchanged or both on lines that were edited.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return fun(before: luaperf.JitPlace, after: luaperf.JitPlace): boolean
local function sameness(base, head, matches)
  local sources = base_sources(base, head, matches)
  local alignments = {}
  return function(before, after)
    local source = sources[after.source] or after.source
    if before.source ~= source or before.reason ~= after.reason then
      return false
    elseif not alignments[after.source] then
      local base_lines = alignment.lines(base.sources[source] or "")
      local head_lines = alignment.lines(head.sources[after.source] or "")
      alignments[after.source] = { alignment.align(base_lines, head_lines) }
    end
    local to_head, to_base = table.unpack(alignments[after.source])
    return to_head[before.line] == after.line or not (to_head[before.line] or to_base[after.line])
  end
end

--- Returns a match for each place of two profiles. The costlier places are paired first.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return luaperf.PlaceMatch[]
function M.places(base, head, matches)
  local is_same = sameness(base, head, matches)
  local unpaired = tables.join(base.jit or {})
  local all = {}
  for i, after in ipairs(head.jit or {}) do
    all[i] = { head = after }
    for index, before in ipairs(unpaired) do
      if is_same(before, after) then
        all[i].base = table.remove(unpaired, index)
        break
      end
    end
  end
  for _, before in ipairs(unpaired) do
    table.insert(all, { base = before })
  end
  return all
end

return M
