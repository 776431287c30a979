/* The external `perf stat` and its output, from Lua. */
#include "bind/counters/perf_stat.h"

#include <errno.h>
#include <string.h>

#include "counter/perf_rows.h"
#include "counter/perf_stat.h"

#define PERF_TYPE "luaperf.PerfStat"

static PerfStat *check_perf(lua_State *L, int index) {
  PerfStat *perf = luaL_checkudata(L, index, PERF_TYPE);
  if (!perf->open) luaL_error(L, "the counters are closed");
  return perf;
}

static void push_log(lua_State *L, const PerfStat *perf) {
  Buffer *log = bind_push_buffer(L);
  perf_stat_log(perf, log);
  bind_buffer_result(L, log);
}

/* Returns nil, what happened, errno, and what perf printed. */
static int refuse(lua_State *L, const PerfStat *perf, int error) {
  push_log(L, perf);
  int log = lua_gettop(L);
  bind_result(L, error, NULL);
  const Process *process = &perf->process;
  if (error == ETIMEDOUT) {
    lua_pushliteral(L, "did not answer in time");
  } else if (error == EPIPE && process->signal) {
    lua_pushfstring(L, "died of signal %d", process->signal);
  } else if (error == EPIPE) {
    lua_pushfstring(L, "exited with status %d", process->exit_status);
  } else if (error == EPERM && process->pid) {
    lua_pushliteral(L, "belongs to the parent process");
  } else {
    lua_pushfstring(L, "could not be used (%s)", lua_tostring(L, -2));
  }
  lua_replace(L, -3);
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
  int results = refuse(L, perf, error);
  perf_stat_close(perf);
  return results;
}

/* When the process that it counted has gone, perf has printed its counts and left. */
static int switch_unless_done(PerfStat *perf, bool on) {
  int error = perf_stat_switch(perf, on);
  return error == EPIPE && perf->process.exit_status == 0 ? 0 : error;
}

static int method_switch(lua_State *L) {
  PerfStat *perf = check_perf(L, 1);
  int error = switch_unless_done(perf, lua_toboolean(L, 2));
  return error ? refuse(L, perf, error) : bind_result(L, 0, NULL);
}

void bind_perf_stat_switch(lua_State *L, int index, bool on) {
  if (lua_isnil(L, index)) return;
  PerfStat *perf = check_perf(L, index);
  int error = perf_stat_switch(perf, on);
  if (error) {
    refuse(L, perf, error);
    luaL_error(L, "perf %s", lua_tostring(L, -3));
  }
}

static int method_finish(lua_State *L) {
  PerfStat *perf = check_perf(L, 1);
  int error = perf_stat_end(perf);
  if (error) return refuse(L, perf, error);
  push_log(L, perf);
  return 1;
}

static int method_close(lua_State *L) {
  perf_stat_close(luaL_checkudata(L, 1, PERF_TYPE));
  return 0;
}

static void push_row(lua_State *L, const PerfRow *row) {
  lua_newtable(L);
  lua_pushlstring(L, row->event.text, row->event.size);
  lua_setfield(L, -2, "event");
  if (row->absent.size > 0) {
    lua_pushlstring(L, row->absent.text, row->absent.size);
    lua_setfield(L, -2, "absent");
    return;
  }
  bind_set_integer(L, "value", row->value);
  if (row->run_ns >= 0) bind_set_integer(L, "run_ns", row->run_ns);
  lua_pushnumber(L, row->share);
  lua_setfield(L, -2, "share");
}

static int parse_rows(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  const char *end = text + size;
  lua_newtable(L);
  lua_Integer count = 0;
  while (text < end) {
    const char *newline = memchr(text, '\n', (size_t)(end - text));
    Span line = {text, (size_t)((newline ? newline : end) - text)};
    PerfRow row;
    if (perf_row_parse(line, memchr(line.text, '\t', line.size) ? '\t' : ',', &row)) {
      push_row(L, &row);
      lua_rawseti(L, -2, ++count);
    }
    text = newline ? newline + 1 : end;
  }
  return 1;
}

void bind_perf_stat(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"switch", method_switch}, {"finish", method_finish}, {NULL, NULL}};
  bind_class(L, PERF_TYPE, methods, method_close);
  luaL_setfuncs(L, (luaL_Reg[]){{"perf_stat", start}, {"perf_rows", parse_rows}, {NULL, NULL}}, 0);
}
