/* What the bindings share. Each bind_* function adds its part to the module table on top of the
 * stack; lua/luaperf/meta/core.lua documents them all.
 *
 * Most Lua API calls can raise, which skips C cleanup. So a resource is acquired only after the
 * userdata that will release it has its metatable. */
#ifndef LUAPERF_BIND_BIND_H
#define LUAPERF_BIND_BIND_H

#include <lauxlib.h>
#include <linux/perf_event.h>
#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

#include "emit/buffer.h"
#include "os/process.h"

#if LUA_VERSION_NUM != 504
#error "luaperf needs Lua 5.4"
#endif

void bind_bulk(lua_State *L);
void bind_channel(lua_State *L);
void bind_counters(lua_State *L);
void bind_emit(lua_State *L);
void bind_fifo(lua_State *L);
void bind_files(lua_State *L);
void bind_loop(lua_State *L);
void bind_perf_stat(lua_State *L);
void bind_process(lua_State *L);
void bind_self(lua_State *L);
void bind_trace(lua_State *L);
void bind_vendor(lua_State *L);
void bind_hook(lua_State *L);
void bind_meter(lua_State *L);
void bind_set_function(lua_State *L, const char *key, lua_CFunction function);
int bind_out_of_memory(lua_State *L);

/* Registers a handle's metatable. `close` is its close method, __close and __gc. The metatable is
 * upvalue 1 of each of `methods`. */
void bind_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close);

/* Pushes a zeroed handle of a class. */
void *bind_new(lua_State *L, const char *name, size_t size, int user_values);

/* For a method whose upvalue 1 is its class's metatable: luaL_checkudata(L, 1, name), without the
 * look-up by name that is most of its cost. */
static inline void *bind_check_self(lua_State *L, const char *name) {
  void *self = lua_touserdata(L, 1);
  if (!self || !lua_getmetatable(L, 1) || !lua_rawequal(L, -1, lua_upvalueindex(1)))
    return luaL_checkudata(L, 1, name);
  lua_pop(L, 1);
  return self;
}

void bind_push_weak_table(lua_State *L, const char *mode);

/* What the table at `index` says of an event. */
struct perf_event_attr bind_event_attr(lua_State *L, int index);

/* Returns true, or nil, "what: reason", errno. `what` may be NULL. */
int bind_result(lua_State *L, int error, const char *what);

/* A string argument that the system will not cut short at a NUL. */
const char *bind_check_text(lua_State *L, int index);

/* Pushes a NULL-terminated array of the strings in the list at `index`, which keeps them alive. */
const char **bind_push_strings(lua_State *L, int index);

/* Fields of the options table at `index`. */
lua_Integer bind_integer_field(lua_State *L, int index, const char *key, lua_Integer otherwise);
bool bind_flag_field(lua_State *L, int index, const char *key);

/* Sets a field of the table on top of the stack. */
void bind_set_integer(lua_State *L, const char *key, lua_Integer value);

/* Pushes a buffer that is freed when the running C function ends, however it ends. */
Buffer *bind_push_buffer(lua_State *L);

/* Pushes the buffer's bytes as a string, and returns 1. */
int bind_buffer_result(lua_State *L, const Buffer *buffer);

/* Pushes "exit" or "signal" and the number, and returns 2. */
int bind_push_ending(lua_State *L, const Process *process);

/* Pushes a closed channel. The descriptor that is stored in the result opens it. */
int *bind_push_channel(lua_State *L);

/* The descriptor of the open channel at `index`. */
int bind_channel_fd(lua_State *L, int index);

#endif
