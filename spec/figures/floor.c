/* Lua functions that show the least that a tracing call could cost. One does nothing, like a
 * disabled call. The other only reads the time-stamp counter, as an enabled call must. */
#include <lauxlib.h>
#include <lua.h>
#include <stdint.h>

static volatile uint64_t sink;

static int empty(lua_State *L) {
  (void)L;
  return 0;
}

static int read_counter(lua_State *L) {
  (void)L;
#if defined(__x86_64__)
  sink = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  sink = ticks;
#endif
  return 0;
}

int luaopen_floor(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"empty", empty}, {"read_counter", read_counter}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
