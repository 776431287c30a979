/* Lets Lua start, wait for and end child processes.
 * A channel is a connection that carries Lua values between two processes. A sibling is a fork
 * of a worker that becomes a child of the worker's parent. A deadline is a time of core.now. */
#include "base/process.h"

#include "agent/bind.h"
#include "base/clock.h"
#include "base/command.h"
#include "base/detached.h"
#include "base/self.h"
#include "base/sibling.h"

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

/* core.spawn(argv, options) -> process | nil, message, errno
 * Starts a child, which is killed when the calling thread ends. */
static int spawn(lua_State *L) {
  enum { ARGV = 1, OPTIONS };
  luaL_checktype(L, OPTIONS, LUA_TTABLE);
  ProcessOptions options = {.die_with_parent = true};
  options.argv = bind_push_strings(L, ARGV);
  options.fds[0] = stream_field(L, OPTIONS, "stdin");
  options.fds[1] = stream_field(L, OPTIONS, "stdout");
  options.fds[2] = stream_field(L, OPTIONS, "stderr");
  options.fds[3] = stream_field(L, OPTIONS, "channel");
  options.own_group = bind_flag_field(L, OPTIONS, "own_group");
  luaL_argcheck(L, options.argv[0], ARGV, "empty command");
  lua_getfield(L, OPTIONS, "directory");
  options.directory = bind_optional_text(L, -1);
  Process *process = bind_new(L, PROCESS_TYPE, sizeof *process, 0);
  int error = process_spawn(process, &options);
  if (error) return bind_result(L, error, options.argv[0]);
  return 1;
}

/* core.fork_sibling(channel, directory?)
 * Forks a sibling of this process. Both return from the call. */
static int fork_sibling(lua_State *L) {
  const char *directory = bind_optional_text(L, 2);
  sibling_fork(bind_channel_fd(L, 1), directory);
  return 0;
}

/* core.adopt_sibling(channel, deadline_ns) -> channel, process | nothing
 * Takes over the sibling that the process at the other end of `channel` has forked. */
static int adopt_sibling(lua_State *L) {
  int channel = bind_channel_fd(L, 1);
  int64_t deadline_ns = luaL_checkinteger(L, 2);
  int *sibling_channel = bind_push_channel(L);
  Process *sibling = bind_new(L, PROCESS_TYPE, sizeof *sibling, 0);
  int error = sibling_adopt(channel, deadline_ns, sibling, sibling_channel);
  return error ? 0 : 2;
}

/* core.launch(argv) -> true | nil, message, errno
 * Starts a program that may outlive this process, and does not wait for it. */
static int launch(lua_State *L) {
  const char **argv = bind_push_strings(L, 1);
  luaL_argcheck(L, argv[0], 1, "empty command");
  DetachedProcess *child = NULL;
  int error = detached_start(&child, argv, PROCESS_NULL, PROCESS_NULL);
  detached_release(child);
  return bind_result(L, error, argv[0]);
}

int bind_push_ending(lua_State *L, const Process *process) {
  if (process->signal) {
    lua_pushliteral(L, "signal");
    lua_pushinteger(L, process->signal);
  } else {
    lua_pushliteral(L, "exit");
    lua_pushinteger(L, process->exit_status);
  }
  return 2;
}

/* core.run_command(program, argv) -> run, "exit"|"signal", code | nil, message, errno
 * Runs a command to its end. `run` has its time, its resource usage and the end of its output. */
static int run_command(lua_State *L) {
  const char *program = bind_check_text(L, 1);
  const char **argv = bind_push_strings(L, 2);
  CommandRun run;
  int error = command_run(&run, program, argv);
  if (error) return bind_result(L, error, program);
  const CommandReport *report = &run.report;
  const struct rusage *usage = &report->usage;
  lua_newtable(L);
  bind_set_integer(L, "wall_ns", report->ended_ns - report->started_ns);
  bind_set_integer(L, "task-clock", self_cpu_ns(usage));
  bind_set_integer(L, "page-faults", usage->ru_minflt + usage->ru_majflt);
  bind_set_integer(L, "context-switches", usage->ru_nvcsw + usage->ru_nivcsw);
  bind_set_integer(L, "peak_bytes", usage->ru_maxrss * 1024);
  bind_set_integer(L, "floor_bytes", report->floor_kb * 1024);
  bind_set_string(L, "output", run.output, run.output_size);
  lua_pushboolean(L, report->left_running);
  lua_setfield(L, -2, "left_running");
  return 1 + bind_push_ending(L, &report->process);
}

static Process *check_process(lua_State *L) {
  return luaL_checkudata(L, 1, PROCESS_TYPE);
}

/* process:wait(deadline_ns?) -> "exit"|"signal", code | nothing
 * Waits for the child to end. Returns nothing at the deadline, or if a signal ends the wait. */
static int method_wait(lua_State *L) {
  Process *process = check_process(L);
  int error = process_wait(process, luaL_optinteger(L, 2, NO_DEADLINE));
  if (error) return 0;
  return bind_push_ending(L, process);
}

/* process:signal(number)
 * Sends a signal, if the child still runs. */
static int method_signal(lua_State *L) {
  const Process *process = check_process(L);
  process_signal(process, (int)luaL_checkinteger(L, 2));
  return 0;
}

/* process:pid() -> integer
 * Returns the child's process id. */
static int method_pid(lua_State *L) {
  lua_pushinteger(L, check_process(L)->pid);
  return 1;
}

/* process:close()
 * Kills the child if it still runs, and waits for it. */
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
  bind_set_function(L, "fork_sibling", fork_sibling);
  bind_set_function(L, "adopt_sibling", adopt_sibling);
  bind_set_function(L, "launch", launch);
  bind_set_function(L, "run_command", run_command);
}
