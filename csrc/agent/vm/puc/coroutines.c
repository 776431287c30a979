/* Finds the coroutines of a state by walking the collector's list of objects.
 *
 * Lua's API has no way to list coroutines, and searching for them through tables and upvalues is
 * slow, allocates and misses those that only C code holds. This file relies instead on one fact
 * about Lua 5.4 and 5.5: objects start with a link and a type, and are chained newest first,
 * back to the main coroutine. It checks that fact at both ends of the chain. */
#include "agent/vm/puc/coroutines.h"

/* The first fields of every object that Lua collects. */
typedef struct Object {
  struct Object *next;
  unsigned char type;
} Object;

bool coroutines_visit(lua_State *L, void (*visit)(lua_State *coroutine, void *data), void *data) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  const Object *oldest = lua_topointer(L, -1);
  /* A table that has just been made is the head of the chain. */
  lua_newtable(L);
  Object *newest = (Object *)lua_topointer(L, -1);
  bool reached_oldest = false;
  if (newest->type == LUA_TTABLE && oldest->type == LUA_TTHREAD) {
    for (Object *object = newest; object; object = object->next) {
      if (object->type == LUA_TTHREAD) visit((lua_State *)object, data);
      if (object == oldest) reached_oldest = true;
    }
  }
  lua_pop(L, 2);
  return reached_oldest;
}
