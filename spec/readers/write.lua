-- Writes profiles with known costs into the current directory, each in all the formats of other viewers.
local core = require "luaperf.core"
local samples = require "spec.support.sample_profiles"

local EXTENSIONS = { pprof = ".pb", folded = ".folded", speedscope = ".speedscope.json" }

local profiles = {
  parser = samples.parser(core.real_path("."), "base"),
  awkward = samples.named(samples.AWKWARD_NAMES, "awkward.lua"),
  fractional = samples.fractional(),
  large = samples.large(2000),
  empty = samples.empty(),
}
for name, data in pairs(profiles) do
  for format, extension in pairs(EXTENSIONS) do
    local content = require("luaperf.profile.export." .. format).render(data)
    assert(io.open(name .. extension, "w")):write(content):close()
  end
end
