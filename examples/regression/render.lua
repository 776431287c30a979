-- A spec for two versions of the module `page`. In this directory, this finds what made the second slower:
--   luaperf compare --base before --head after --profile render.lua
local page = require "page"

---@type luaperf.Benchmark[]
return {
  {
    name = "render",
    setup = function()
      local orders = {}
      for i = 1, 100 do
        orders[i] = { item = i % 10 == 0 and "R&D" or "tea", cents = 199 * i }
      end
      return orders
    end,
    run = page.render,
  },
}
