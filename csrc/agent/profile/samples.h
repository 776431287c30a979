/* Connects a stack store with Lua. The agent uses this for its own, and the tool for a script's.
 */
#ifndef LUAPERF_AGENT_PROFILE_SAMPLES_H
#define LUAPERF_AGENT_PROFILE_SAMPLES_H

#include <string.h>

#include "agent/bind.h"
#include "stack/store.h"

/* The names of a profile's modes, in their order, and NULL. */
extern const char *const SAMPLES_MODES[];

/* Returns the name of a chunk, from what lua_getinfo has given for "S". */
static inline Text samples_source_of(const lua_Debug *info) {
#if LUA_VERSION_NUM >= 504
  return (Text){info->source, info->srclen};
#else
  return (Text){info->source, strlen(info->source)};
#endif
}

/* Describes the function at `index` through the public API. */
Function samples_describe(lua_State *L, int index);

/* Returns the key of the name of the function at `index`, as the public API describes it. A C
 * function's key is its address, which holds in a forked child too. A Lua function's is its number
 * in the store, or 0. */
uint64_t samples_key_of(lua_State *L, int index, const Store *store);

/* Pushes a key or nil, and whether the function at `index` is in C. Returns 2. */
int samples_push_key(lua_State *L, int index, uint64_t key);

/* Returns the part of a hash that every Lua can hold as a number. */
static inline lua_Integer samples_number_of(uint64_t hash) {
  return (lua_Integer)(hash >> 12);
}

/* Pushes a luaperf.Samples. */
void samples_push(lua_State *L, const Store *store);

#endif
