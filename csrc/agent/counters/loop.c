/* Times a batch of calls of a function, with the clocks and the counters read around it.
 * A window is the stretch between two such readings: the whole batch, or one call if there is a
 * `prepare`. A thread is preempted when its CPU is given to other work. A handover is a call
 * that seems to have caused that itself.
 *
 * On LuaJIT the calls are made in Lua (agent/compiled.lua), which takes the same steps one by one.
 */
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

/* A batch that is being measured. */
typedef struct {
  Counters *counters;
  int perf;      /* The stack position of the external perf, or of nil. */
  Instant began; /* It is read only if there is a `prepare`, and is 0 otherwise. */

  /* The start of the present window. */
  Instant from;
  Count before[COUNT_MAX_EVENTS];

  /* The sums over the windows so far. */
  int64_t wall_ns;
  int64_t preempted_ns;
  int64_t handovers;
  int64_t waited_ns;
  Count counts[COUNT_MAX_EVENTS];
} Batch;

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

static void begin_batch(Batch *batch, Counters *counters, int perf, bool has_prepare) {
  *batch = (Batch){.counters = counters, .perf = perf};
  if (has_prepare) batch->began = instant_now();
}

/* The wall clock is read last, so that the time includes none of the other readings. */
static inline void open_window(lua_State *L, Batch *batch) {
  counters_restart_peak(batch->counters);
  bind_perf_stat_switch(L, batch->perf, true);
  batch->from.switches = self_thread_switches();
  batch->from.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  sample_or_raise(L, batch->counters, batch->before);
  batch->from.wall_ns = clock_now_ns();
}

/* Adds a window of some calls to the sums. The caller has read the wall clock first. */
static void close_window(lua_State *L, Batch *batch, int64_t wall_ns, lua_Integer calls) {
  Count after[COUNT_MAX_EVENTS];
  Instant from = batch->from;
  Instant to = {.wall_ns = wall_ns};
  sample_or_raise(L, batch->counters, after);
  to.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  to.switches = self_thread_switches();
  bind_perf_stat_switch(L, batch->perf, false);

  batch->wall_ns += to.wall_ns - from.wall_ns;
  batch->preempted_ns += preempted_ns(from, to);
  if (to.switches.voluntary != from.switches.voluntary) {
    batch->waited_ns += (to.wall_ns - from.wall_ns) - (to.cpu_ns - from.cpu_ns);
  }
  if (hands_over(from, to, calls)) batch->handovers += calls;
  for (int i = 0; i < batch->counters->size; i++) {
    batch->counts[i] = count_plus(batch->counts[i], count_minus(after[i], batch->before[i]));
  }
}

/* Fills the tables at `counts` and the position after it, and pushes the five sums. */
static int end_batch(lua_State *L, const Batch *batch, int counts) {
  int64_t busy_ns = batch->wall_ns - batch->preempted_ns;
  if (batch->began.wall_ns) {
    Instant now = instant_now();
    busy_ns = now.wall_ns - batch->began.wall_ns - preempted_ns(batch->began, now);
  }
  counters_store(L, batch->counters, batch->counts, counts, counts + 1);
  lua_pushinteger(L, batch->wall_ns);
  lua_pushinteger(L, batch->preempted_ns);
  lua_pushinteger(L, busy_ns);
  lua_pushinteger(L, batch->handovers);
  lua_pushinteger(L, batch->waited_ns);
  return 5;
}

/* Measures one window, in which RUN is called `calls` times with the value on top of the stack.
 * The last result replaces that value. */
static void measure(lua_State *L, Batch *batch, lua_Integer calls) {
  int input = lua_gettop(L);
  open_window(L, batch);
  for (lua_Integer left = calls; left > 0; left--) {
    /* Only the last call's result is kept. */
    int results = left == 1 ? 1 : 0;
    lua_pushvalue(L, RUN);
    lua_pushvalue(L, input);
    lua_call(L, 1, results);
  }
  close_window(L, batch, clock_now_ns(), calls);
  if (calls > 0) lua_replace(L, input);
}

/* Measures each call in a window of its own, with PREPARE outside it, and pushes the last result.
 */
static void measure_prepared(lua_State *L, Batch *batch, lua_Integer calls) {
  lua_pushnil(L);
  for (lua_Integer left = calls; left > 0; left--) {
    lua_pop(L, 1);
    lua_pushvalue(L, PREPARE);
    lua_pushvalue(L, STATE);
    lua_call(L, 1, 1);
    measure(L, batch, 1);
  }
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
  bool has_prepare = !lua_isnil(L, PREPARE);
  Batch batch;
  begin_batch(&batch, counters, PERF, has_prepare);
  if (has_prepare) {
    measure_prepared(L, &batch, calls);
  } else {
    lua_pushvalue(L, STATE);
    measure(L, &batch, calls);
  }
  return 1 + end_batch(L, &batch, COUNTS);
}

/* The same steps, for a loop in Lua. Their upvalue is the batch. The two that make a window take
 * the external perf, or nil, as their first argument. */

static Batch *own_batch(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

static int step_begin(lua_State *L) {
  begin_batch(own_batch(L), counters_check(L, 1), 1, lua_toboolean(L, 2));
  return 0;
}

static int step_open(lua_State *L) {
  open_window(L, own_batch(L));
  return 0;
}

static int step_close(lua_State *L) {
  int64_t wall_ns = clock_now_ns();
  close_window(L, own_batch(L), wall_ns, luaL_checkinteger(L, 2));
  return 0;
}

static int step_finish(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, 2, LUA_TTABLE);
  return end_batch(L, own_batch(L), 1);
}

static int batch_steps(lua_State *L) {
  static const luaL_Reg steps[] = {
      {"begin", step_begin},   {"open", step_open}, {"close", step_close},
      {"finish", step_finish}, {NULL, NULL},
  };
  lua_newtable(L);
  lua_newuserdatauv(L, sizeof(Batch), 0);
  luaL_setfuncs(L, steps, 1);
  return 1;
}

void bind_loop(lua_State *L) {
  bind_set_function(L, "time_batch", time_batch);
  bind_set_function(L, "batch_steps", batch_steps);
}
