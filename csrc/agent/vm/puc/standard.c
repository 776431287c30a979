/* Looks up functions in fresh copies of Lua's standard libraries. */
#include "agent/vm/puc/standard.h"

#include <lualib.h>

/* The module must still load in a host that leaves these libraries out. */
#pragma weak luaopen_coroutine
#pragma weak luaopen_debug

/* Pushes a new table with a library's functions. No global and no loaded module changes. */
static void push_library(lua_State *L, lua_CFunction open) {
  lua_pushcfunction(L, open);
  lua_call(L, 0, 1);
}

/* Returns a function of the library on top of the stack. */
static lua_CFunction function_named(lua_State *L, const char *name) {
  lua_getfield(L, -1, name);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  return function;
}

lua_CFunction standard_sethook(lua_State *L) {
  if (!luaopen_debug) return NULL;
  push_library(L, luaopen_debug);
  lua_CFunction sethook = function_named(L, "sethook");
  lua_pop(L, 1);
  return sethook;
}

Resumers standard_resumers(lua_State *L) {
  Resumers resumers = {0};
  if (!luaopen_coroutine) return resumers;
  push_library(L, luaopen_coroutine);
  resumers.resume = function_named(L, "resume");
  resumers.close = function_named(L, "close");
  lua_getfield(L, -1, "wrap");
  lua_pushvalue(L, -1); /* Any function will do as the body, since it never runs. */
  lua_call(L, 1, 1);
  resumers.wrapped = lua_tocfunction(L, -1);
  lua_pop(L, 2);
  return resumers;
}
