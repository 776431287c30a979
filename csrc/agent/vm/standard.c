/* Looks up functions in fresh copies of Lua's standard libraries. */
#include "agent/vm/standard.h"

#include <string.h>

/* push_library pushes a table with a library's functions, or else returns false. No global and no
 * loaded module changes. */
#if LUA_VERSION_NUM == 501

/* Opening a library again would overwrite the loaded one, so that one has to serve. */
static bool push_library(lua_State *L, const char *name) {
  lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
  bool is_loaded = lua_getfield(L, -1, name) == LUA_TTABLE;
  lua_replace(L, -2);
  if (!is_loaded) lua_pop(L, 1);
  return is_loaded;
}

#else

/* The module must still load in a host that leaves these libraries out. */
#pragma weak luaopen_coroutine
#pragma weak luaopen_debug

static bool push_library(lua_State *L, const char *name) {
  lua_CFunction open = strcmp(name, "debug") == 0 ? luaopen_debug : luaopen_coroutine;
  if (!open) return false;
  lua_pushcfunction(L, open);
  lua_call(L, 0, 1);
  return true;
}

#endif

/* Returns a function of the library on top of the stack. */
static lua_CFunction function_named(lua_State *L, const char *name) {
  lua_getfield(L, -1, name);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  return function;
}

lua_CFunction standard_sethook(lua_State *L) {
  if (!push_library(L, "debug")) return NULL;
  lua_CFunction sethook = function_named(L, "sethook");
  lua_pop(L, 1);
  return sethook;
}

Resumers standard_resumers(lua_State *L) {
  Resumers resumers = {0};
  if (!push_library(L, "coroutine")) return resumers;
  resumers.resume = function_named(L, "resume");
  resumers.close = function_named(L, "close");
  lua_getfield(L, -1, "wrap");
  luaL_loadstring(L, ""); /* This body never runs. */
  lua_call(L, 1, 1);
  resumers.wrapped = lua_tocfunction(L, -1);
  lua_pop(L, 2);
  return resumers;
}
