/* Connects a stack store with Lua. The agent uses this for its own, and the tool for a script's.
 */
#ifndef LUAPERF_AGENT_PROFILE_SAMPLES_H
#define LUAPERF_AGENT_PROFILE_SAMPLES_H

#include "agent/bind.h"
#include "stack/store.h"

/* The names of a profile's modes, in their order, and NULL. */
extern const char *const SAMPLES_MODES[];

/* Describes the function at `index` through the public API. */
Function samples_describe(lua_State *L, int index);

/* Pushes the key of a function's name, and whether it is in C. Returns 2. A C function's key is its
 * address, which holds in a forked child too. A Lua function's is its number in the store, or nil.
 */
int samples_push_key(lua_State *L, const Store *store, const Function *function);

/* Pushes a luaperf.Samples. */
void samples_push(lua_State *L, const Store *store);

#endif
