/* Lua's API has no way to list coroutines, and searching for them through tables and upvalues is
 * slow, allocates and misses those that only C code holds. This file relies instead on one fact
 * about every Lua 5.4: objects start with a link and a type, and are chained newest first, back to
 * the main thread. It checks both ends of the chain. */
#include "bind/vm/coroutines.h"

typedef struct Object {
  struct Object *next;
  unsigned char type;
} Object;

bool threads_visit(lua_State *L, void (*visit)(lua_State *thread, void *data), void *data) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  const Object *oldest = lua_topointer(L, -1);
  lua_newtable(L);
  Object *object = (Object *)lua_topointer(L, -1);
  bool complete = false;
  if (object->type == LUA_TTABLE && oldest->type == LUA_TTHREAD) {
    for (; object; object = object->next) {
      if (object->type == LUA_TTHREAD) visit((lua_State *)object, data);
      complete |= object == oldest;
    }
  }
  lua_pop(L, 2);
  return complete;
}
