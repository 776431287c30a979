/* The steps of reading a file that take seconds in Lua, with a million zones or rows. */
#include <math.h>
#include <stdlib.h>

#include "bind/bind.h"
#include "trace/plain.h"

#define MAX_KEYS 3

typedef struct {
  lua_Integer keys[MAX_KEYS];
  lua_Integer place;
} Item;

static int compare_items(const void *left, const void *right) {
  const Item *a = left;
  const Item *b = right;
  for (int i = 0; i < MAX_KEYS; i++) {
    if (a->keys[i] != b->keys[i]) return a->keys[i] < b->keys[i] ? -1 : 1;
  }
  return a->place < b->place ? -1 : 1;
}

static int sort_by(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int keys = lua_gettop(L) - 1;
  luaL_argcheck(L, keys <= MAX_KEYS, MAX_KEYS + 2, "too many keys");
  lua_Integer flips[MAX_KEYS];
  for (int k = 0; k < keys; k++) {
    const char *key = luaL_checkstring(L, k + 2);
    flips[k] = *key == '-' ? -1 : 0;
    lua_pushstring(L, key + (*key == '-'));
    lua_replace(L, k + 2);
  }
  size_t count = lua_rawlen(L, 1);
  Item *items = lua_newuserdatauv(L, count * sizeof *items, 0);
  lua_createtable(L, (int)count, 0);
  for (size_t i = 0; i < count; i++) {
    items[i] = (Item){.place = (lua_Integer)i + 1};
    lua_rawgeti(L, 1, items[i].place);
    for (int k = 0; k < keys; k++) {
      lua_pushvalue(L, k + 2);
      lua_gettable(L, -2);
      items[i].keys[k] = lua_tointeger(L, -1) ^ flips[k];
      lua_pop(L, 1);
    }
    lua_rawseti(L, -2, items[i].place);
  }
  qsort(items, count, sizeof *items, compare_items);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, -1, items[i].place);
    lua_rawseti(L, 1, (lua_Integer)i + 1);
  }
  return 0;
}

enum { JSON = 1, AT, COUNT, TRACK_OF, TRACK, ZONES };

static int add_plain_zones(lua_State *L) {
  Text json;
  json.bytes = luaL_checklstring(L, JSON, &json.size);
  size_t at = (size_t)luaL_checkinteger(L, AT) - 1;
  lua_Integer count = luaL_checkinteger(L, COUNT);
  lua_Integer last_ns = LUA_MININTEGER;
  lua_Integer size = 0;
  PlainZone zone;
  PlainZone before = {.pid = -1};
  luaL_argcheck(L, at <= json.size, AT, "out of range");
  for (size_t taken; (taken = plain_zone((Text){json.bytes + at, json.size - at}, &zone));
       at += taken, before = zone) {
    if (zone.pid != before.pid || zone.tid != before.tid) {
      lua_settop(L, TRACK_OF);
      lua_pushvalue(L, TRACK_OF);
      lua_pushinteger(L, zone.pid);
      lua_pushinteger(L, zone.tid);
      lua_call(L, 2, 1);
      lua_getfield(L, TRACK, "zones");
      size = luaL_len(L, ZONES);
    }
    lua_Integer end_ns = zone.start_ns + zone.duration_ns;
    if (end_ns > last_ns) last_ns = end_ns;
    lua_createtable(L, 0, 8);
    lua_pushlstring(L, zone.name.bytes, zone.name.size);
    lua_setfield(L, -2, "name");
    lua_pushvalue(L, TRACK);
    lua_setfield(L, -2, "track");
    bind_set_integer(L, "start_ns", zone.start_ns);
    bind_set_integer(L, "end_ns", end_ns);
    bind_set_integer(L, "order", -++count);
    lua_seti(L, ZONES, ++size);
  }
  lua_pushinteger(L, (lua_Integer)at + 1);
  lua_pushinteger(L, count);
  lua_pushinteger(L, last_ns);
  return 3;
}

static bool settle_field(lua_State *L) {
  if (lua_type(L, -2) != LUA_TSTRING) return false;
  const char *key = lua_tostring(L, -2);
  lua_pushvalue(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, 2);
  if (strcmp(key, "run") == 0 || strcmp(key, "side") == 0) return lua_type(L, -1) == LUA_TSTRING;
  if (lua_type(L, -1) != LUA_TNUMBER) return lua_islightuserdata(L, -1);
  double value = lua_tonumber(L, -1);
  if (strcmp(key, "runtime") == 0) return isfinite(value) && value >= 0;
  if (fabs(value) <= 0x1p53 && value == (double)(lua_Integer)value) {
    lua_pushvalue(L, -2);
    lua_pushinteger(L, (lua_Integer)value);
    lua_rawset(L, 1);
  }
  return isfinite(value);
}

static int normalize_row(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  bool usual = lua_istable(L, 1);
  for (lua_pushnil(L); usual && lua_next(L, 1); lua_pop(L, 1)) usual = settle_field(L);
  lua_pushboolean(L, usual);
  return 1;
}

void bind_bulk(lua_State *L) {
  luaL_setfuncs(L,
                (luaL_Reg[]){{"sort_by", sort_by},
                             {"normalize_row", normalize_row},
                             {"add_plain_zones", add_plain_zones},
                             {NULL, NULL}},
                0);
}
