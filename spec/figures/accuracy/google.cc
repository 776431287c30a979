// Times a Lua function with Google Benchmark. The usage is `google-benchmark [FLAGS] CODE`, where
// CODE is Lua source that returns the function.
#include <benchmark/benchmark.h>

#include <lua.hpp>

int main(int argc, char **argv) {
  benchmark::Initialize(&argc, argv);
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_gc(L, LUA_GCGEN, 0, 0);
  if (argc != 2 || luaL_dostring(L, argv[1])) return 1;
  benchmark::RegisterBenchmark("workload", [L](benchmark::State &state) {
    for (auto _ : state) {
      lua_pushvalue(L, -1);
      lua_call(L, 0, 0);
    }
  });
  benchmark::RunSpecifiedBenchmarks();
}
