--- The tracer's C functions, opened once for this Lua state. lua/types/tracing.lua documents them.
return require("luaperf.agent.core").open_tracing()
