/* Starting and ending child processes from Lua. */
#include "os/process.h"

#include "bind/bind.h"
#include "os/clock.h"
#include "os/guest.h"

#define PROCESS_TYPE "luaperf.Process"

static int descriptor_field(lua_State *L, const char *key) {
  int fd = PROCESS_INHERIT;
  int type = lua_getfield(L, 2, key);
  if (type == LUA_TBOOLEAN && !lua_toboolean(L, -1)) fd = PROCESS_NULL;
  if (type == LUA_TNUMBER) fd = (int)lua_tointeger(L, -1);
  if (type == LUA_TUSERDATA) fd = bind_channel_fd(L, -1);
  lua_pop(L, 1);
  return fd;
}

static int spawn(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  ProcessOptions options = {
      .argv = bind_push_strings(L, 1),
      .fds = {descriptor_field(L, "stdin"), descriptor_field(L, "stdout"),
              descriptor_field(L, "stderr"), descriptor_field(L, "channel")},
      .own_group = bind_flag_field(L, 2, "own_group"),
      .die_with_parent = true,
  };
  luaL_argcheck(L, options.argv[0], 1, "empty command");
  if (lua_getfield(L, 2, "directory") != LUA_TNIL) options.directory = bind_check_text(L, -1);
  Process *process = bind_new(L, PROCESS_TYPE, sizeof *process, 0);
  int error = process_spawn(process, &options);
  return error ? bind_result(L, error, options.argv[0]) : 1;
}

static int launch(lua_State *L) {
  const char **argv = bind_push_strings(L, 1);
  luaL_argcheck(L, argv[0], 1, "empty command");
  Guest *guest = NULL;
  int error = guest_start(&guest, argv, PROCESS_NULL, PROCESS_NULL);
  guest_let_go(guest);
  return bind_result(L, error, argv[0]);
}

static int wait_for(lua_State *L) {
  Process *process = luaL_checkudata(L, 1, PROCESS_TYPE);
  if (process_wait(process, luaL_optinteger(L, 2, NO_DEADLINE)) != 0) return 0;
  lua_pushstring(L, process->signal ? "signal" : "exit");
  lua_pushinteger(L, process->signal ? process->signal : process->exit_status);
  return 2;
}

static int send_signal(lua_State *L) {
  process_signal(luaL_checkudata(L, 1, PROCESS_TYPE), (int)luaL_checkinteger(L, 2));
  return 0;
}

static int get_pid(lua_State *L) {
  lua_pushinteger(L, ((Process *)luaL_checkudata(L, 1, PROCESS_TYPE))->pid);
  return 1;
}

static int end(lua_State *L) {
  process_close(luaL_checkudata(L, 1, PROCESS_TYPE));
  return 0;
}

void bind_process(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"wait", wait_for}, {"signal", send_signal}, {"pid", get_pid}, {NULL, NULL}};
  bind_class(L, PROCESS_TYPE, methods, end);
  luaL_setfuncs(L, (luaL_Reg[]){{"spawn", spawn}, {"launch", launch}, {NULL, NULL}}, 0);
}
