/* Visiting every coroutine of a Lua state. */
#ifndef LUAPERF_BIND_THREADS_H
#define LUAPERF_BIND_THREADS_H

#include "bind/bind.h"

/* Calls `visit` for the main thread and every coroutine. Some may be garbage, so `visit` may use
 * only the hook functions on them, and must not allocate from Lua. Returns false if this Lua's
 * objects are not laid out as expected, in which case some were missed. */
bool threads_visit(lua_State *L, void (*visit)(lua_State *thread, void *data), void *data);

#endif
