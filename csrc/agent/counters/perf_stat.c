/* Lets Lua start, switch and finish an external `perf stat`. */
#include "agent/counters/perf_stat.h"

#include <errno.h>

#include "counter/perf_stat.h"

#define PERF_TYPE "luaperf.PerfStat"

static PerfStat *check_perf(lua_State *L, int index) {
  PerfStat *perf = luaL_checkudata(L, index, PERF_TYPE);
  if (!perf->open) luaL_error(L, "the counters are closed");
  return perf;
}

/* Pushes what perf has printed. A buffer stays on the stack below the string. */
static void push_log(lua_State *L, const PerfStat *perf) {
  Buffer *log = bind_push_buffer(L);
  perf_stat_log(perf, log);
  bind_buffer_result(L, log);
}

/* Pushes and returns what went wrong, as words that continue a sentence after "perf". */
static const char *push_problem(lua_State *L, const PerfStat *perf, int error) {
  const Process *process = &perf->process;
  if (error == ETIMEDOUT) return lua_pushliteral(L, "did not answer in time");
  if (error == EPIPE && process->signal) {
    return lua_pushfstring(L, "died of signal %d", process->signal);
  }
  if (error == EPIPE) return lua_pushfstring(L, "exited with status %d", process->exit_status);
  /* If perf did start, EPERM means that the caller is a forked child. */
  if (error == EPERM && process->pid) return lua_pushliteral(L, "belongs to the parent process");
  return lua_pushfstring(L, "could not be used (%s)", bind_reason(error));
}

/* Pushes nil, what went wrong, the errno and what perf printed, and returns 4. */
static int push_failure(lua_State *L, const PerfStat *perf, int error) {
  push_log(L, perf);
  int log = lua_gettop(L);
  luaL_pushfail(L);
  push_problem(L, perf, error);
  lua_pushinteger(L, error);
  lua_pushvalue(L, log);
  return 4;
}

static int start(lua_State *L) {
  int64_t timeout_ns = luaL_checkinteger(L, 2);
  const char **argv = bind_push_strings(L, 1);
  luaL_argcheck(L, argv[0], 1, "empty command");
  PerfStat *perf = bind_new(L, PERF_TYPE, sizeof *perf, 0);
  int error = perf_stat_start(perf, argv, timeout_ns);
  if (!error) return 1;
  int results = push_failure(L, perf, error);
  perf_stat_close(perf);
  return results;
}

static int method_switch(lua_State *L) {
  PerfStat *perf = check_perf(L, 1);
  int error = perf_stat_switch(perf, lua_toboolean(L, 2));
  /* When the process that it counts has ended, perf prints its counts and exits. That is fine. */
  bool finished_by_itself = error == EPIPE && perf->process.exit_status == 0;
  if (error && !finished_by_itself) return push_failure(L, perf, error);
  lua_pushboolean(L, true);
  return 1;
}

void bind_perf_stat_switch(lua_State *L, int index, bool on) {
  if (lua_isnil(L, index)) return;
  PerfStat *perf = check_perf(L, index);
  int error = perf_stat_switch(perf, on);
  if (error) luaL_error(L, "perf %s", push_problem(L, perf, error));
}

static int method_finish(lua_State *L) {
  PerfStat *perf = check_perf(L, 1);
  int error = perf_stat_end(perf);
  if (error) return push_failure(L, perf, error);
  push_log(L, perf);
  return 1;
}

static int method_close(lua_State *L) {
  perf_stat_close(luaL_checkudata(L, 1, PERF_TYPE));
  return 0;
}

void bind_perf_stat(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"switch", method_switch},
      {"finish", method_finish},
      {NULL, NULL},
  };
  bind_class(L, PERF_TYPE, methods, method_close);
  bind_set_function(L, "perf_stat", start);
}
