/* PAPI from Lua, as thinly as can be: the peer for a round of start, stop and read. */
#include <lauxlib.h>
#include <lua.h>
#include <papi.h>

static int set = PAPI_NULL;

static int open_events(lua_State *L) {
  int status = PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT ? PAPI_create_eventset(&set) : PAPI_EMISC;
  for (int i = 1; status == PAPI_OK && i <= lua_gettop(L); i++) {
    status = PAPI_add_named_event(set, luaL_checkstring(L, i));
  }
  lua_pushboolean(L, status == PAPI_OK);
  lua_pushstring(L, PAPI_strerror(status));
  return 2;
}

static int start(lua_State *L) {
  return PAPI_start(set) == PAPI_OK ? 0 : luaL_error(L, "PAPI_start failed");
}

/* Stopping reads too. */
static int stop(lua_State *L) {
  long long values[16];
  if (PAPI_stop(set, values) != PAPI_OK) return luaL_error(L, "PAPI_stop failed");
  lua_pushinteger(L, values[0]);
  return 1;
}

int luaopen_papi(lua_State *L) {
  static const luaL_Reg functions[] = {{"open", open_events}, {"start", start}, {"stop", stop}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
