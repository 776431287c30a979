--- The tracer's C side, opened once for this Lua state.
return require("luaperf.core").open_tracing()
