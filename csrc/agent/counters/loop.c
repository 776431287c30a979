/* Times a batch of calls of a function, with the clocks and the counters read around it.
 * A window is the stretch between two such readings: the whole batch, or one call if there is a
 * `prepare`. A thread is preempted when its CPU is given to other work. A handover is a call
 * that seems to have caused that itself. */
#include "agent/counters/counters.h"
#include "agent/counters/perf_stat.h"
#include "base/clock.h"
#include "base/self.h"

/* The scheduler lets a thread run for at least this long before it gives a busy task its turn. A
 * thread that runs for less at a time is likely to give the CPU away itself. */
#define SHORT_TURN_NS 700000

/* The stack positions of core.time_batch's arguments. */
enum { COUNTERS = 1, CALLS, RUN, STATE, PREPARE, COUNTS, COVERAGE, PERF };

/* A reading of the wall clock, with what is needed to tell whether the thread was preempted. */
typedef struct {
  int64_t wall_ns;
  int64_t cpu_ns;
  Switches switches;
} Instant;

/* The sums over the measured windows of one batch. */
typedef struct {
  int64_t wall_ns;
  int64_t preempted_ns;
  int64_t handovers;
  int64_t waited_ns;
  Count counts[COUNT_MAX_EVENTS];
} Totals;

/* Returns how long another task or the hypervisor kept the thread off the CPU. That is known only
 * if the thread never waited. If it did wait, it is charged for all of the time. */
static int64_t preempted_ns(Instant from, Instant to) {
  if (to.switches.voluntary != from.switches.voluntary) return 0;
  int64_t off_cpu_ns = (to.wall_ns - from.wall_ns) - (to.cpu_ns - from.cpu_ns);
  return off_cpu_ns > 0 ? off_cpu_ns : 0;
}

/* Returns whether at least 3 in 4 calls of a window lost the CPU after a short turn. That is what
 * a call does when it yields to a server or wakes one, and the kernel counts neither as a wait. */
static bool hands_over(Instant from, Instant to, lua_Integer calls) {
  int64_t switches = (to.switches.voluntary - from.switches.voluntary) +
                     (to.switches.involuntary - from.switches.involuntary);
  return 4 * switches >= 3 * calls && to.cpu_ns - from.cpu_ns < switches * SHORT_TURN_NS;
}

static Instant instant_now(void) {
  Instant now;
  now.switches = self_thread_switches();
  now.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  now.wall_ns = clock_now_ns();
  return now;
}

static void sample_or_raise(lua_State *L, Counters *counters, Count *totals) {
  int error = counters_sample(L, counters, totals);
  if (error) bind_raise(L, error, "cannot read the counters");
}

/* Measures one window, in which RUN is called `calls` times with the value on top of the stack.
 * The last result replaces that value. The wall clock is read innermost, so that the time includes
 * none of the other readings. */
static void measure(lua_State *L, Counters *counters, lua_Integer calls, Totals *totals) {
  Count before[COUNT_MAX_EVENTS];
  Count after[COUNT_MAX_EVENTS];
  Instant from;
  Instant to;
  int input = lua_gettop(L);

  counters_restart_peak(counters);
  bind_perf_stat_switch(L, PERF, true);
  from.switches = self_thread_switches();
  from.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  sample_or_raise(L, counters, before);
  from.wall_ns = clock_now_ns();
  for (lua_Integer left = calls; left > 0; left--) {
    /* Only the last call's result is kept. */
    int results = left == 1 ? 1 : 0;
    lua_pushvalue(L, RUN);
    lua_pushvalue(L, input);
    lua_call(L, 1, results);
  }
  to.wall_ns = clock_now_ns();
  sample_or_raise(L, counters, after);
  to.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  to.switches = self_thread_switches();
  bind_perf_stat_switch(L, PERF, false);

  if (calls > 0) lua_replace(L, input);
  totals->wall_ns += to.wall_ns - from.wall_ns;
  totals->preempted_ns += preempted_ns(from, to);
  if (to.switches.voluntary != from.switches.voluntary) {
    totals->waited_ns += (to.wall_ns - from.wall_ns) - (to.cpu_ns - from.cpu_ns);
  }
  if (hands_over(from, to, calls)) totals->handovers += calls;
  for (int i = 0; i < counters->size; i++) {
    totals->counts[i] = count_plus(totals->counts[i], count_minus(after[i], before[i]));
  }
}

/* Measures each call in a window of its own, with PREPARE outside it, and pushes the last result.
 * Returns how long all of that took, including PREPARE but not preemption. */
static int64_t measure_prepared(lua_State *L, Counters *counters, lua_Integer calls,
                                Totals *totals) {
  Instant from = instant_now();
  lua_pushnil(L);
  for (lua_Integer left = calls; left > 0; left--) {
    lua_pop(L, 1);
    lua_pushvalue(L, PREPARE);
    lua_pushvalue(L, STATE);
    lua_call(L, 1, 1);
    measure(L, counters, 1, totals);
  }
  Instant to = instant_now();
  return to.wall_ns - from.wall_ns - preempted_ns(from, to);
}

/* core.time_batch(counters, calls, run, state, prepare?, counts, coverage, perf?)
 * -> last result, wall_ns, preempted_ns, busy_ns, handovers, waited_ns
 * Calls `run` with `state`, or with what `prepare` makes of it. Fills the tables `counts` and
 * `coverage` by event. busy_ns includes `prepare`, and leaves out preemption. `perf` is an
 * external perf, which is switched on for each window. */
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
  lua_pushinteger(L, totals.handovers);
  lua_pushinteger(L, totals.waited_ns);
  return 6;
}

void bind_loop(lua_State *L) {
  bind_set_function(L, "time_batch", time_batch);
}
