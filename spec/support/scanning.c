/* The C module "fast", whose time goes to known native functions. Tests build it with their own
 * flags. */
#include <lauxlib.h>
#include <lua.h>
#include <string.h>

#ifndef ROUNDS
#define ROUNDS 20
#endif

#define CALLS 200

__attribute__((noinline)) static int count_marks(const char *text) {
  const char *volatile searched = text;
  int count = 0;
  for (int round = 0; round < ROUNDS; round++) count += strchr(searched, '!') != NULL;
  return count;
}

static int scan(lua_State *L) {
  lua_pushinteger(L, count_marks(luaL_checkstring(L, 1)));
  return 1;
}

/* It returns a value, so that it does not end by jumping to lua_call. */
__attribute__((noinline)) static int visit(lua_State *L) {
  lua_pushvalue(L, 1);
  lua_pushinteger(L, 1);
  lua_call(L, 1, 0);
  return lua_gettop(L) + 1;
}

__attribute__((noinline)) static int visit_often(lua_State *L) {
  int sum = 0;
  for (int i = 0; i < CALLS; i++) sum += visit(L);
  lua_pushinteger(L, sum);
  return 1;
}

/* Calls its argument many times. With -O2 it ends by a jump, and so has no frame of its own. */
static int each(lua_State *L) {
  luaL_checkany(L, 1);
  return visit_often(L);
}

int luaopen_fast(lua_State *L) {
  static const luaL_Reg functions[] = {{"scan", scan}, {"each", each}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
