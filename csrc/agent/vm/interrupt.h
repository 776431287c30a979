/* Lets a signal handler stop running Lua code, in whichever coroutine that is. It is for luaperf's
 * own processes, each of which has one Lua state.
 *
 * A first request raises the error "interrupted" once in the running coroutine, and once in each
 * that waits for it in coroutine.resume. So the code's own clean-up runs, but a pcall can catch the
 * error. After a second request the error is raised at every instruction, until it reaches a
 * message handler that cancels the request or clears the hook.
 *
 * A loop that LuaJIT has compiled calls no hook, so it cannot be interrupted. */
#ifndef LUAPERF_AGENT_VM_INTERRUPT_H
#define LUAPERF_AGENT_VM_INTERRUPT_H

#include "agent/bind.h"

/* Names the state that requests interrupt. The first call allocates, so it can raise. */
void interrupt_prepare(lua_State *L);

/* Makes a request. Call it from a signal handler, after interrupt_prepare. */
void interrupt_request(void);

/* Sets `hook` on the coroutines that a request would interrupt, and raises nothing itself. Call it
 * from a signal handler, after interrupt_prepare. */
void interrupt_with(lua_Hook hook);

/* Forgets the requests so far. The hooks that they set remove themselves without raising. */
void interrupt_cancel(void);

#endif
