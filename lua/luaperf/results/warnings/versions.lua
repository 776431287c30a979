--- The words of the warnings about the versions that were measured.

---@type luaperf.Wordings
local M = {}

function M.foreign_module(values)
  return values.text
end

function M.no_own_module()
  return "NEITHER SIDE LOADED A MODULE FROM ITS OWN TREE, so both may have run the same code. "
    .. "`require` looks in ., lua and src; name other directories with --path"
end

return M
