/* Lets Lua start, wait for and end a child process. */
#include "base/process.h"

#include "agent/bind.h"
#include "base/clock.h"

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
}
