--- The words of the warnings about a measurement.

---@type luaperf.Wordings
local M = {}

return M
