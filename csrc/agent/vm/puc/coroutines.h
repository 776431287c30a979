/* Tells which coroutines a Lua state has, and whether one is active. */
#ifndef LUAPERF_AGENT_VM_PUC_COROUTINES_H
#define LUAPERF_AGENT_VM_PUC_COROUTINES_H

#include "agent/bind.h"

/* Returns whether a coroutine is running, or is waiting for one that it resumed. */
static inline bool coroutine_is_active(lua_State *coroutine) {
  lua_Debug frame;
  return lua_status(coroutine) == LUA_OK && lua_getstack(coroutine, 0, &frame);
}

/* Calls `visit` for every coroutine, including the main one. Some may be garbage, so `visit` may
 * only get and set their hooks, and must not allocate from Lua. Returns false if this Lua's objects
 * are not laid out as expected, in which case some coroutines were missed. */
bool coroutines_visit(lua_State *L, void (*visit)(lua_State *coroutine, void *data), void *data);

#endif
