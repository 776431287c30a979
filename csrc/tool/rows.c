/* Checks the rows of a decoded run file, and restores the integers that cjson read as floats.
 *
 * A row has the figures of one batch of timed calls. Its `run` and `side` are strings, its
 * `runtime` is a time that stays a float, and each other field is a number or null. */
#include <math.h>
#include <string.h>

#include "tool/tool.h"

/* The arguments of core.normalize_row, and then the field that is being visited. */
enum { ROW = 1, KEYS_SEEN, KEY, VALUE };

/* Up to 2^53, a double holds every integer exactly. */
static bool is_exact_integer(double value) {
  return fabs(value) <= 0x1p53 && value == (double)(lua_Integer)value;
}

/* Adds KEY to KEYS_SEEN, and makes an integer of a whole VALUE. Returns whether the field is
 * valid. */
static bool normalize_field(lua_State *L) {
  if (lua_type(L, KEY) != LUA_TSTRING) return false;
  const char *key = lua_tostring(L, KEY);
  lua_pushvalue(L, KEY);
  lua_pushboolean(L, true);
  lua_rawset(L, KEYS_SEEN);

  int type = lua_type(L, VALUE);
  if (strcmp(key, "run") == 0 || strcmp(key, "side") == 0) return type == LUA_TSTRING;
  if (type == LUA_TLIGHTUSERDATA) return true; /* This is JSON's null. */
  if (type != LUA_TNUMBER) return false;
  double value = lua_tonumber(L, VALUE);
  if (strcmp(key, "runtime") == 0) return isfinite(value) && value >= 0;
  if (is_exact_integer(value)) {
    lua_pushvalue(L, KEY);
    lua_pushinteger(L, (lua_Integer)value);
    lua_rawset(L, ROW);
  }
  return isfinite(value);
}

static int normalize_row(lua_State *L) {
  luaL_checktype(L, KEYS_SEEN, LUA_TTABLE);
  lua_settop(L, KEYS_SEEN);
  bool valid = lua_istable(L, ROW);
  lua_pushnil(L);
  while (valid && lua_next(L, ROW)) {
    valid = normalize_field(L);
    lua_pop(L, 1);
  }
  lua_pushboolean(L, valid);
  return 1;
}

void bind_rows(lua_State *L) {
  bind_set_function(L, "normalize_row", normalize_row);
}
