/* Sorts a list of tables by their integer fields, much faster than table.sort does. */
#include <string.h>

#include "tool/tool.h"

#define MAX_KEYS 3

/* The arguments of core.sort_by. */
enum { LIST = 1, FIRST_KEY };

typedef struct {
  lua_Integer keys[MAX_KEYS];
  lua_Integer position; /* Where it was in the list. */
} Item;

static inline bool precedes(const Item *a, const Item *b) {
  for (int i = 0; i < MAX_KEYS; i++) {
    if (a->keys[i] != b->keys[i]) return a->keys[i] < b->keys[i];
  }
  return false;
}

/* Is a stable merge sort. Unlike qsort, it is quick on a list that is nearly in order, as the zones
 * of a trace are. `spare` has room for half of the items. */
static void merge_sort(Item *items, size_t count, Item *spare) {
  if (count < 2) return;
  size_t middle = count / 2;
  merge_sort(items, middle, spare);
  merge_sort(items + middle, count - middle, spare);

  /* The first half is in place up to the first item that must come after the second half's first.
   */
  size_t out = middle;
  while (out > 0 && precedes(&items[middle], &items[out - 1])) out--;
  size_t moved = middle - out;
  memcpy(spare, items + out, moved * sizeof *items);
  size_t right = middle;
  for (size_t left = 0; left < moved;) {
    bool takes_right = right < count && precedes(&items[right], &spare[left]);
    items[out++] = takes_right ? items[right++] : spare[left++];
  }
}

/* Takes a leading "-" off the key at `index`, and returns whether there was one. */
static bool strip_minus(lua_State *L, int index) {
  const char *key = luaL_checkstring(L, index);
  if (key[0] != '-') return false;
  lua_pushstring(L, key + 1);
  lua_replace(L, index);
  return true;
}

static int sort_by(lua_State *L) {
  luaL_checktype(L, LIST, LUA_TTABLE);
  int key_count = lua_gettop(L) - LIST;
  luaL_argcheck(L, key_count <= MAX_KEYS, FIRST_KEY + MAX_KEYS, "too many keys");
  bool descending[MAX_KEYS];
  for (int k = 0; k < key_count; k++) descending[k] = strip_minus(L, FIRST_KEY + k);

  size_t count = lua_rawlen(L, LIST);
  Item *items = lua_newuserdatauv(L, (count + count / 2) * sizeof *items, 0);
  /* Only the keys are sorted. The list is then refilled, in their order, from this copy of it. */
  lua_createtable(L, (int)count, 0);
  int copy = lua_gettop(L);
  for (size_t i = 0; i < count; i++) {
    items[i] = (Item){.position = (lua_Integer)i + 1};
    lua_rawgeti(L, LIST, items[i].position);
    for (int k = 0; k < key_count; k++) {
      lua_pushvalue(L, FIRST_KEY + k);
      lua_gettable(L, -2);
      lua_Integer value = lua_tointeger(L, -1);
      /* The complement reverses the order as negation does, but cannot overflow. */
      items[i].keys[k] = descending[k] ? ~value : value;
      lua_pop(L, 1);
    }
    lua_rawseti(L, copy, items[i].position);
  }

  merge_sort(items, count, items + count);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, copy, items[i].position);
    lua_rawseti(L, LIST, (lua_Integer)i + 1);
  }
  return 0;
}

void bind_sort(lua_State *L) {
  bind_set_function(L, "sort_by", sort_by);
}
