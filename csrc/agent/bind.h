/* Declares the parts of the agent's module, and the helpers that the tool's module shares with it.
 * lua/types/ documents what Lua sees.
 *
 * Most Lua API calls can raise, which skips C cleanup. So a resource is acquired only after the
 * userdata that will release it has its metatable.
 *
 * A handle is a userdata that owns a resource, such as a descriptor. Its class is its metatable.
 * Its user values are the Lua values that it keeps alive (see lua_setiuservalue). */
#ifndef LUAPERF_AGENT_BIND_H
#define LUAPERF_AGENT_BIND_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/process.h"

/* The agent is built once with the headers of the tool's Lua, and once for each other ABI. */
#ifdef LUAPERF_ABI
#include "agent/abi.h"
#else
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#if LUA_VERSION_NUM != 504 && LUA_VERSION_NUM != 505
#error "luaperf needs Lua 5.4 or 5.5"
#endif

#if LUA_MAXINTEGER < INT64_MAX || LUA_FLOAT_TYPE == LUA_FLOAT_FLOAT
#error "luaperf needs 64-bit numbers, but these headers are of a Lua with 32-bit ones (LUA_32BITS)"
#endif
#endif

/* Raises unless the running Lua is one that the module can work in. Each module calls it first. */
void bind_check_lua(lua_State *L);

/* Each of these adds the functions of one file to the module table on top of the stack. */

/* counters/ counts events and times calls. */
void bind_counters(lua_State *L);
void bind_counters_setup(lua_State *L);
void bind_loop(lua_State *L);
void bind_perf_stat(lua_State *L);

/* heap/ finds out who holds the memory. */
void bind_heap(lua_State *L);

/* os/ gives access to the operating system. */
void bind_channel(lua_State *L);
void bind_clock(lua_State *L);
void bind_children(lua_State *L);
void bind_locale(lua_State *L);
void bind_process(lua_State *L);
void bind_reading(lua_State *L);
void bind_self(lua_State *L);
void bind_signals(lua_State *L);

/* profile/ samples stacks. */
void bind_sampler(lua_State *L);

/* script.c watches the script of `luaperf stat`, `profile` or `trace`. */
void bind_script(lua_State *L);

/* trace/ records zones. */
void bind_trace(lua_State *L);

/* vm/ observes the Lua state itself. */
void bind_hook(lua_State *L);
void bind_meter(lua_State *L);
void bind_state(lua_State *L);

/* Handles */

/* Registers the metatable of a class of handles. `close` becomes its close method, __close and
 * __gc. The metatable is upvalue 1 of each of `methods`, which may be NULL. */
void bind_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close);

/* Pushes a handle of a registered class, filled with zeroes, and returns its memory. */
void *bind_new(lua_State *L, const char *name, size_t size, int user_values);

/* Does what luaL_checkudata(L, 1, name) does, without the look-up by name that is most of its cost.
 * It is only for a method whose upvalue 1 is the metatable of its class. */
static inline void *bind_check_self(lua_State *L, const char *name) {
  void *self = lua_touserdata(L, 1);
  if (self && lua_getmetatable(L, 1) && lua_rawequal(L, -1, lua_upvalueindex(1))) {
    lua_pop(L, 1);
    return self;
  }
  return luaL_checkudata(L, 1, name);
}

/* Arguments */

/* Returns a string argument for a system call. It raises if the string has a NUL byte, at which the
 * system would cut it short. */
const char *bind_check_text(lua_State *L, int index);

/* Does the same, but returns NULL for nil or for no argument. */
const char *bind_optional_text(lua_State *L, int index);

/* Pushes and returns a NULL-terminated array of the strings in the list at `index`. The strings are
 * not copied, so they last only as long as the list holds them. */
const char **bind_push_strings(lua_State *L, int index);

/* Each of these returns a field of the table at `index`. If it is nil, they return `otherwise` and
 * false. */
lua_Integer bind_integer_field(lua_State *L, int index, const char *key, lua_Integer otherwise);
bool bind_flag_field(lua_State *L, int index, const char *key);

/* Results */

/* Returns the text for an errno. It is not translated, as the message around it is not either. */
const char *bind_reason(int error);

/* Pushes true if `error` is 0, and otherwise nil, "what: reason" and the errno. `what` may be NULL.
 * Returns the number of values. */
int bind_result(lua_State *L, int error, const char *what);

/* Does the same for a file that cannot be opened, but raises if descriptors have run out. A caller
 * would otherwise take the file for absent, and go on to a wrong result. */
int bind_unreadable(lua_State *L, int error, const char *path);

/* Raises the message that bind_result would push for `error`. */
int bind_raise(lua_State *L, int error, const char *what);

/* Raises the same message as Lua does when it runs out of memory. */
int bind_out_of_memory(lua_State *L);

/* Each of these sets a field of the table on top of the stack. */
void bind_set_integer(lua_State *L, const char *key, lua_Integer value);
void bind_set_string(lua_State *L, const char *key, const char *bytes, size_t size);
void bind_set_function(lua_State *L, const char *key, lua_CFunction function);

/* Pushes an empty table whose __mode is `mode`. */
void bind_push_weak_table(lua_State *L, const char *mode);

/* Pushes the next bytes of a descriptor, or "" if none came by the deadline. It pushes nothing at
 * the end of the file, and what bind_result does on an error. Returns the number of values. */
int bind_read(lua_State *L, int fd, int64_t deadline_ns);

/* Registers the class of bind_push_buffer. */
void bind_buffer_class(lua_State *L);

/* Pushes a buffer that is freed when the running C function ends, however it ends. */
Buffer *bind_push_buffer(lua_State *L);

/* Pushes the buffer's bytes as a string and returns 1. Raises if the buffer ran out of memory. */
int bind_buffer_result(lua_State *L, const Buffer *buffer);

/* Helpers that one part defines for another */

/* Returns the kernel's description of an event, from the fields of the table at `index`. */
struct perf_event_attr bind_event_attr(lua_State *L, int index);

/* Pushes a handle for a child that is not started yet. */
Process *bind_push_process(lua_State *L);

/* Pushes how a process ended, as "exit" or "signal" and a number, and returns 2. */
int bind_push_ending(lua_State *L, const Process *process);

/* Pushes a closed channel, which is a socket between two processes (agent/os/channel.c). Storing a
 * descriptor through the returned pointer opens it. */
int *bind_push_channel(lua_State *L);

/* Returns the descriptor of the channel at `index`. Raises if the channel is closed. */
int bind_channel_fd(lua_State *L, int index);

#endif
