--- The words of the warnings about pooling runs and storing them.

---@type luaperf.Wordings
local M = {}

return M
