/* Answers the questions about a Lua state for which some Luas have no API. */
#ifndef LUAPERF_AGENT_VM_STATE_H
#define LUAPERF_AGENT_VM_STATE_H

#include "agent/bind.h"

/* Returns whether this process runs LuaJIT. It shares one module with Lua 5.1. */
bool state_is_luajit(void);

/* Returns the main coroutine. LuaJIT does not tell, and the result is then `L`. */
lua_State *state_main(lua_State *L);

/* Returns false if the collector has been stopped. */
bool state_collects(lua_State *L);

/* Returns the size of the heap, as Lua counts it. */
size_t state_heap_bytes(lua_State *L);

/* Collects all garbage, but returns false in a finalizer. An object with a finalizer is freed one
 * collection later, and its finalizer may release others, so this goes on until two in a row have
 * freed nothing. */
bool state_collect_all(lua_State *L);

#endif
