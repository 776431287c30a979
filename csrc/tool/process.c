/* Lets the tool start, wait for and end child processes. */
#include "base/process.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/detached.h"
#include "base/sibling.h"
#include "tool/tool.h"

#define PROCESS_TYPE "luaperf.Process"

/* Returns a luaperf.Stream field of the table at `index`, as an item of ProcessOptions.fds. */
static int stream_field(lua_State *L, int index, const char *key) {
  int fd = PROCESS_INHERIT;
  int type = lua_getfield(L, index, key);
  if (type == LUA_TBOOLEAN && !lua_toboolean(L, -1)) {
    fd = PROCESS_NULL;
  } else if (type == LUA_TNUMBER) {
    fd = (int)lua_tointeger(L, -1);
  } else if (type == LUA_TUSERDATA) {
    fd = bind_channel_fd(L, -1);
  }
  lua_pop(L, 1);
  return fd;
}

Process *bind_push_process(lua_State *L) {
  return bind_new(L, PROCESS_TYPE, sizeof(Process), 0);
}

static int spawn(lua_State *L) {
  enum { ARGV = 1, OPTIONS };
  luaL_checktype(L, OPTIONS, LUA_TTABLE);
  bool goes_on = bind_flag_field(L, OPTIONS, "goes_on");
  ProcessOptions options = {.die_with_parent = !goes_on, .outlives_handle = goes_on};
  options.argv = bind_push_strings(L, ARGV);
  options.fds[0] = stream_field(L, OPTIONS, "stdin");
  options.fds[1] = stream_field(L, OPTIONS, "stdout");
  options.fds[2] = stream_field(L, OPTIONS, "stderr");
  options.fds[3] = stream_field(L, OPTIONS, "channel");
  options.own_group = bind_flag_field(L, OPTIONS, "own_group");
  luaL_argcheck(L, options.argv[0], ARGV, "empty command");
  lua_getfield(L, OPTIONS, "directory");
  options.directory = bind_optional_text(L, -1);
  if (lua_getfield(L, OPTIONS, "environment") != LUA_TNIL) {
    options.env = bind_push_strings(L, lua_gettop(L));
  }
  Process *process = bind_push_process(L);
  int error = process_spawn(process, &options);
  if (error) return bind_result(L, error, options.argv[0]);
  return 1;
}

static int adopt_sibling(lua_State *L) {
  int channel = bind_channel_fd(L, 1);
  int64_t deadline_ns = luaL_checkinteger(L, 2);
  int *sibling_channel = bind_push_channel(L);
  Process *sibling = bind_push_process(L);
  int error = sibling_adopt(channel, deadline_ns, sibling, sibling_channel);
  return error ? 0 : 2;
}

static int launch(lua_State *L) {
  const char **argv = bind_push_strings(L, 1);
  luaL_argcheck(L, argv[0], 1, "empty command");
  DetachedProcess *child = NULL;
  int error = detached_start(&child, argv, PROCESS_NULL, PROCESS_NULL);
  detached_release(child);
  return bind_result(L, error, argv[0]);
}

static int environment(lua_State *L) {
  lua_newtable(L);
  for (int i = 0; environ[i]; i++) {
    lua_pushstring(L, environ[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

/* core.wait_for_channels(channels, deadline_ns) */
static int wait_for_channels(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int64_t left_ns = luaL_checkinteger(L, 2) - clock_now_ns();
  size_t count = lua_rawlen(L, 1);
  struct pollfd *watched = lua_newuserdatauv(L, count * sizeof *watched, 0);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, 1, (lua_Integer)i + 1);
    watched[i] = (struct pollfd){.fd = bind_channel_fd(L, -1), .events = POLLIN};
    lua_pop(L, 1);
  }
  struct timespec limit = clock_timespec(left_ns > 0 ? left_ns : 0);
  ppoll(watched, count, &limit, NULL);
  return 0;
}

static Process *check_process(lua_State *L) {
  return luaL_checkudata(L, 1, PROCESS_TYPE);
}

static int method_wait(lua_State *L) {
  Process *process = check_process(L);
  int error = process_wait(process, luaL_optinteger(L, 2, NO_DEADLINE));
  if (error) return 0;
  return bind_push_ending(L, process);
}

static int method_signal(lua_State *L) {
  const Process *process = check_process(L);
  process_signal(process, (int)luaL_checkinteger(L, 2));
  return 0;
}

static int method_pid(lua_State *L) {
  lua_pushinteger(L, check_process(L)->pid);
  return 1;
}

static int method_close(lua_State *L) {
  process_close(check_process(L));
  return 0;
}

void bind_process(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"wait", method_wait},
      {"signal", method_signal},
      {"pid", method_pid},
      {NULL, NULL},
  };
  bind_class(L, PROCESS_TYPE, methods, method_close);
  bind_set_function(L, "spawn", spawn);
  bind_set_function(L, "adopt_sibling", adopt_sibling);
  bind_set_function(L, "launch", launch);
  bind_set_function(L, "environment", environment);
  bind_set_function(L, "wait_for_channels", wait_for_channels);
}
