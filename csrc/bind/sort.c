/* Sorting records by integer fields. With a million, table.sort's calls into Lua take seconds. */
#include <stdlib.h>

#include "bind/bind.h"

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
  size_t count = lua_rawlen(L, 1);
  Item *items = lua_newuserdatauv(L, count * sizeof *items, 0);
  lua_createtable(L, (int)count, 0);
  for (size_t i = 0; i < count; i++) {
    items[i] = (Item){.place = (lua_Integer)i + 1};
    lua_rawgeti(L, 1, items[i].place);
    for (int k = 0; k < keys; k++) {
      const char *key = luaL_checkstring(L, k + 2);
      lua_Integer value = bind_integer_field(L, -1, key + (*key == '-'), 0);
      items[i].keys[k] = *key == '-' ? ~value : value;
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

void bind_sort(lua_State *L) {
  lua_pushcfunction(L, sort_by);
  lua_setfield(L, -2, "sort_by");
}
