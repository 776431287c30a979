-- Compares lua-cjson (C) with dkjson (pure Lua), on documents of three sizes.
local cjson = require "cjson"
local dkjson = require "dkjson"

local function document(params)
  local records = {}
  for i = 1, params.records do
    records[i] = { id = i, name = "record " .. i, score = i / 8, tags = { "new", "open" }, done = i % 2 == 0 }
  end
  return { text = cjson.encode(records), size = params.records }
end

---@type luaperf.Benchmark[]
return {
  {
    name = "decode",
    params = { records = { 1, 30, 1000 } },
    setup = document,
    targets = {
      cjson = function(input)
        return cjson.decode(input.text)
      end,
      dkjson = function(input)
        return dkjson.decode(input.text)
      end,
    },
    baseline = "cjson",
    check = function(records, input)
      return #records == input.size and records[#records].name == "record " .. input.size
    end,
  },
}
