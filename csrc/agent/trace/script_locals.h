/* Keeps the local variables of a script's main chunk reachable after it has ended. A profile of the
 * heap would otherwise miss all that a script holds in its top-level locals. */
#ifndef LUAPERF_AGENT_TRACE_SCRIPT_LOCALS_H
#define LUAPERF_AGENT_TRACE_SCRIPT_LOCALS_H

#include "agent/bind.h"

/* Puts a value in the registry, as "luaperf.keep_locals", whose __close calls script_locals_keep.
 * runtime/script.lua has the main chunk close it. This can raise. */
void script_locals_prepare(lua_State *L);

/* Keeps the values that the main chunk's locals have now. `L` is the main coroutine, with one C
 * function below the main chunk. It allocates nothing, and does nothing unless it was prepared. */
void script_locals_keep(lua_State *L);

#endif
