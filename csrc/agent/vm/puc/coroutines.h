/* Visits every coroutine of a Lua state. */
#ifndef LUAPERF_AGENT_VM_PUC_COROUTINES_H
#define LUAPERF_AGENT_VM_PUC_COROUTINES_H

#include "agent/bind.h"

/* Calls `visit` for every coroutine, including the main one. Some may be garbage, so `visit` may
 * only get and set their hooks, and must not allocate from Lua. Returns false if this Lua's objects
 * are not laid out as expected, in which case some coroutines were missed. */
bool coroutines_visit(lua_State *L, void (*visit)(lua_State *coroutine, void *data), void *data);

#endif
