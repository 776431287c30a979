--- The tracer's C functions, opened once for this Lua state. lua/types/tracing.lua documents them.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"

local tracing = core.open_tracing()
if dialect.jit then
  require("luaperf.agent.compiler_time").offer_to(tracing)
end
return tracing
