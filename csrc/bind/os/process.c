/* Starting and ending child processes from Lua. */
#include "os/process.h"

#include "bind/bind.h"
#include "os/clock.h"
#include "os/command.h"
#include "os/detached.h"
#include "os/self.h"
#include "os/sibling.h"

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

static int split(lua_State *L) {
  const char *directory = lua_isnoneornil(L, 2) ? NULL : bind_check_text(L, 2);
  twin_split(bind_channel_fd(L, 1), directory);
  return 0;
}

static int adopt(lua_State *L) {
  int channel = bind_channel_fd(L, 1);
  int64_t deadline_ns = luaL_checkinteger(L, 2);
  int *twin_channel = bind_push_channel(L);
  Process *twin = bind_new(L, PROCESS_TYPE, sizeof *twin, 0);
  return twin_adopt(channel, deadline_ns, twin, twin_channel) == 0 ? 2 : 0;
}

static int launch(lua_State *L) {
  const char **argv = bind_push_strings(L, 1);
  luaL_argcheck(L, argv[0], 1, "empty command");
  DetachedProcess *guest = NULL;
  int error = detached_start(&guest, argv, PROCESS_NULL, PROCESS_NULL);
  detached_release(guest);
  return bind_result(L, error, argv[0]);
}

int bind_push_ending(lua_State *L, const Process *process) {
  lua_pushstring(L, process->signal ? "signal" : "exit");
  lua_pushinteger(L, process->signal ? process->signal : process->exit_status);
  return 2;
}

static int run_command(lua_State *L) {
  const char *program = bind_check_text(L, 1);
  CommandRun run;
  int error = command_run(&run, program, bind_push_strings(L, 2));
  if (error) return bind_result(L, error, program);
  const struct rusage *usage = &run.usage;
  lua_newtable(L);
  bind_set_integer(L, "wall_ns", run.ended_ns - run.started_ns);
  bind_set_integer(L, "task-clock", self_cpu_ns(usage));
  bind_set_integer(L, "page-faults", usage->ru_minflt + usage->ru_majflt);
  bind_set_integer(L, "context-switches", usage->ru_nvcsw + usage->ru_nivcsw);
  bind_set_integer(L, "peak_bytes", usage->ru_maxrss * 1024);
  bind_set_integer(L, "floor_bytes", run.floor_kb * 1024);
  lua_pushlstring(L, run.output, run.output_size);
  lua_setfield(L, -2, "output");
  return 1 + bind_push_ending(L, &run.process);
}

static int wait_for(lua_State *L) {
  Process *process = luaL_checkudata(L, 1, PROCESS_TYPE);
  if (process_wait(process, luaL_optinteger(L, 2, NO_DEADLINE)) != 0) return 0;
  return bind_push_ending(L, process);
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
  luaL_setfuncs(L,
                (luaL_Reg[]){{"spawn", spawn},
                             {"split", split},
                             {"adopt", adopt},
                             {"launch", launch},
                             {"run_command", run_command},
                             {NULL, NULL}},
                0);
}
