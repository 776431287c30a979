/* Finds the C functions behind parts of Lua's standard library, so that a call of one can be
 * recognised. They come from a fresh copy of the library, because a program may have replaced or
 * removed the globals. Each is NULL if the host was linked without its library. These functions
 * allocate, so they can raise. */
#ifndef LUAPERF_AGENT_VM_STANDARD_H
#define LUAPERF_AGENT_VM_STANDARD_H

#include "agent/bind.h"

/* Returns debug.sethook. */
lua_CFunction standard_sethook(lua_State *L);

/* The functions that run code in another coroutine. */
typedef struct {
  lua_CFunction resume;  /* The coroutine is its first argument. */
  lua_CFunction close;   /* The coroutine is its first argument. */
  lua_CFunction wrapped; /* What coroutine.wrap returns. The coroutine is its first upvalue. */
} Resumers;

/* Returns those three functions. */
Resumers standard_resumers(lua_State *L);

#endif
