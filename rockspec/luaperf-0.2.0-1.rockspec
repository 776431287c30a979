rockspec_format = "3.0"
package = "luaperf"
version = "0.2.0-1"
source = {
  -- The repository has no public home. `make rock` writes a copy with the URL of this checkout.
  url = "git+file://.",
  tag = "v0.2.0",
}
description = {
  summary = "Benchmarks, counters, a profiler and a tracer for Lua and LuaJIT on Linux",
  detailed = [[
    Measures Lua code in fresh processes, with intervals that hold on a noisy machine, kernel
    counters and exact counts from the Lua VM.
  ]],
  license = "MIT",
  labels = { "benchmark", "performance", "linux" },
}
supported_platforms = { "linux" }
dependencies = {
  "lua >= 5.4, < 5.6",
  "lua-cjson >= 2.1.0",
  "argparse >= 0.7",
}
external_dependencies = {
  ZLIB = { header = "zlib.h" },
}
build = {
  type = "make",
  build_target = "module",
  install_target = "install-rock",
  variables = {
    BUILD = "build/rock",
    CFLAGS = "$(CFLAGS)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    ZLIB_CFLAGS = "-I$(ZLIB_INCDIR)",
    ZLIB_LIBS = "-L$(ZLIB_LIBDIR) -lz",
    INST_LIBDIR = "$(LIBDIR)",
    INST_LUADIR = "$(LUADIR)",
  },
  install = { bin = { luaperf = "lua/bin/luaperf" } },
  copy_directories = { "docs", "examples", "csrc/include" },
}
