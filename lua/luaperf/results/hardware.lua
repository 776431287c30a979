--- Names the hardware that a run's meta describes, for those who must tell whether two runs shared it. It runs in the
--- tool.
local M = {}

--- Returns the kind of core of a run that names its CPU. A run that names no kind was free to use any,
--- so it differs from one that was kept on a kind.
---@param meta luaperf.Meta
---@return string?
function M.core_kind(meta)
  if meta.cpu then
    return meta.core_kind or "any cores"
  end
  return meta.core_kind
end

--- Returns the name of the machine, with the kind of core if the run was kept on one.
---@param meta luaperf.Meta
---@return string?
function M.machine(meta)
  local name = meta.cpu or meta.host
  if name and meta.core_kind then
    return ("%s (%s)"):format(name, meta.core_kind)
  end
  return name or meta.core_kind
end

return M
