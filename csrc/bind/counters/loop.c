/* The timing loop: calls a function in a batch, with the clock and counters read around it. */
#include "bind/counters/counters.h"
#include "bind/counters/perf_stat.h"
#include "os/clock.h"
#include "os/self.h"

/* The arguments of core.time_batch. */
enum { COUNTERS = 1, CALLS, RUN, STATE, PREPARE, COUNTS, COVERAGE, PERF };

/* Wall time, with the evidence needed to tell whose time it was. */
typedef struct {
  int64_t wall_ns;
  int64_t cpu_ns;
  int64_t waits;
} Instant;

typedef struct {
  int64_t wall_ns;
  int64_t preempted_ns;
  Count counts[COUNT_MAX_EVENTS];
} Totals;

/* A thread that never waited and still was off the CPU was kept off it: by another task, or by
 * the hypervisor. One that did wait is charged for all of it. */
static int64_t preempted_ns(Instant from, Instant to) {
  int64_t off_cpu_ns = (to.wall_ns - from.wall_ns) - (to.cpu_ns - from.cpu_ns);
  return to.waits == from.waits && off_cpu_ns > 0 ? off_cpu_ns : 0;
}

static Instant instant_now(void) {
  Instant now = {.waits = self_thread_switches().voluntary};
  now.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  now.wall_ns = clock_now_ns();
  return now;
}

static void sample(lua_State *L, Counters *counters, Count *totals) {
  int error = counters_sample(L, counters, totals);
  if (error) {
    bind_result(L, error, "cannot read the counters");
    lua_pop(L, 1);
    lua_error(L);
  }
}

/* One measured window: calls RUN on the value on top of the stack, and replaces that with the last
 * result. The wall clock is read innermost, so it sees none of the other readings. */
static void measure(lua_State *L, Counters *counters, lua_Integer calls, Totals *totals) {
  Count before[COUNT_MAX_EVENTS];
  Count after[COUNT_MAX_EVENTS];
  int input = lua_gettop(L);
  bind_perf_stat_switch(L, PERF, true);
  Instant from = {.waits = self_thread_switches().voluntary};
  Instant to;
  from.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  sample(L, counters, before);
  from.wall_ns = clock_now_ns();
  for (; calls > 0; calls--) {
    lua_pushvalue(L, RUN);
    lua_pushvalue(L, input);
    lua_call(L, 1, calls == 1);
  }
  to.wall_ns = clock_now_ns();
  sample(L, counters, after);
  to.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  to.waits = self_thread_switches().voluntary;
  bind_perf_stat_switch(L, PERF, false);

  if (lua_gettop(L) > input) lua_replace(L, input);
  totals->wall_ns += to.wall_ns - from.wall_ns;
  totals->preempted_ns += preempted_ns(from, to);
  for (int i = 0; i < counters->size; i++) {
    totals->counts[i] = count_plus(totals->counts[i], count_minus(after[i], before[i]));
  }
}

/* Each call gets a window of its own, with PREPARE outside it. Returns the time that all took. */
static int64_t measure_prepared(lua_State *L, Counters *counters, lua_Integer calls,
                                Totals *totals) {
  Instant from = instant_now();
  lua_pushnil(L);
  for (; calls > 0; calls--) {
    lua_pop(L, 1);
    lua_pushvalue(L, PREPARE);
    lua_pushvalue(L, STATE);
    lua_call(L, 1, 1);
    measure(L, counters, 1, totals);
  }
  Instant to = instant_now();
  return to.wall_ns - from.wall_ns - preempted_ns(from, to);
}

static int time_batch(lua_State *L) {
  Counters *counters = counters_check(L, COUNTERS);
  lua_Integer calls = luaL_checkinteger(L, CALLS);
  luaL_checktype(L, COUNTS, LUA_TTABLE);
  luaL_checktype(L, COVERAGE, LUA_TTABLE);
  lua_settop(L, PERF);
  Totals totals = {0};
  int64_t busy_ns;
  if (lua_isnil(L, PREPARE)) {
    lua_pushvalue(L, STATE);
    measure(L, counters, calls, &totals);
    busy_ns = totals.wall_ns - totals.preempted_ns;
  } else {
    busy_ns = measure_prepared(L, counters, calls, &totals);
  }
  counters_store(L, counters, totals.counts, COUNTS, COVERAGE);
  lua_pushinteger(L, totals.wall_ns);
  lua_pushinteger(L, totals.preempted_ns);
  lua_pushinteger(L, busy_ns);
  return 4;
}

void bind_loop(lua_State *L) {
  lua_pushcfunction(L, time_batch);
  lua_setfield(L, -2, "time_batch");
}
