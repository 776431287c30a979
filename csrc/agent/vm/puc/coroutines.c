/* Finds the coroutines of a state by walking the collector's list of objects.
 *
 * Lua's API has no way to list coroutines, and searching for them through tables and upvalues is
 * slow, allocates and misses those that only C code holds. This file relies instead on one fact
 * about PUC Lua: objects start with a link and a type, and are chained newest first, back to the
 * registry. It checks that fact at both ends of the chain. */
#include "agent/vm/puc/coroutines.h"

#include "agent/vm/state.h"

/* The first fields of every object that Lua collects. */
typedef struct Object {
  struct Object *next;
  unsigned char type;
} Object;

bool coroutines_visit(lua_State *L, void (*visit)(lua_State *coroutine, void *data), void *data) {
  /* Some versions keep the main coroutine out of the chain. */
  lua_State *main = state_main(L);
  visit(main, data);
  const Object *oldest = lua_topointer(L, LUA_REGISTRYINDEX);
  /* A table that has just been made is the head of the chain. */
  lua_newtable(L);
  Object *newest = (Object *)lua_topointer(L, -1);
  bool reached_oldest = false;
  if (newest->type == LUA_TTABLE && oldest->type == LUA_TTABLE) {
    for (Object *object = newest; object; object = object->next) {
      if (object->type == LUA_TTHREAD && (lua_State *)object != main)
        visit((lua_State *)object, data);
      if (object == oldest) reached_oldest = true;
    }
  }
  lua_pop(L, 1);
  return reached_oldest;
}
