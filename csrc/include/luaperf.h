/* Lets C code record into luaperf's timeline. There is nothing to link. Get the table of functions
 * once from a Lua state, and then use it from any thread, with or without Lua, for the life of the
 * process.
 *
 *   const luaperf_Trace *trace = luaperf_trace(L);
 *   trace->enter("physics", NULL);
 *   trace->leave();
 *
 * Events go to the installed tracer while it is enabled; otherwise the calls do nothing. Strings
 * are copied, and a category may be NULL. Do not make the calls from a signal handler. */
#ifndef LUAPERF_H
#define LUAPERF_H

#include <stddef.h>
#include <stdint.h>

/* Later versions only add members at the end. */
typedef struct {
  size_t size; /* The size of this structure in the luaperf that is loaded. */
  void (*enter)(const char *name, const char *category);
  void (*leave)(void);
  void (*instant)(const char *name, const char *category);
  void (*counter)(const char *name, double value);
  void (*async_begin)(const char *name, int64_t id, const char *category);
  void (*async_end)(const char *name, int64_t id, const char *category);
} luaperf_Trace;

#define LUAPERF_TRACE_KEY "luaperf.Trace"

#ifdef LUA_VERSION_NUM /* Include lua.h before this header to get luaperf_trace. */

/* Returns the table, or NULL if luaperf cannot be loaded or is older than this header. */
static inline const luaperf_Trace *luaperf_trace(lua_State *L) {
  lua_getglobal(L, "require");
  lua_pushliteral(L, "luaperf.trace");
  int status = lua_pcall(L, 1, 0, 0);
  if (status != LUA_OK) lua_pop(L, 1);
  lua_getfield(L, LUA_REGISTRYINDEX, LUAPERF_TRACE_KEY);
  const luaperf_Trace *trace = (const luaperf_Trace *)lua_touserdata(L, -1);
  lua_pop(L, 1);
  return trace && trace->size >= sizeof *trace ? trace : NULL;
}

#endif
#endif
