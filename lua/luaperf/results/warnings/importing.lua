--- The words of the warnings about reading and comparing stored results.

---@type luaperf.Wordings
local M = {}

return M
