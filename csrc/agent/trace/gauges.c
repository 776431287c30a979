/* Starts, stops and reads the gauges that come from the Lua VM. The meter counts most of them. The
 * time of LuaJIT's compiler comes from agent/compiler_time.lua. */
#include "agent/trace/trace.h"

/* The counts of the VM's meter that the gauges need, with a bit for each. */
#define VM_GAUGE_COUNTS (1U << VM_ALLOCATIONS | 1U << VM_BYTES | 1U << VM_COLLECTIONS)

/* The registry has the function of tracing.set_compiler_switch under this key. */
#define COMPILER_SWITCH "luaperf.compiler_switch"

/* Starts or stops timing the compiler, if there is one. */
static void switch_compiler_timing(lua_State *L, TraceState *state, bool on) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, COMPILER_SWITCH) == LUA_TNIL) {
    lua_pop(L, 1);
    return;
  }
  lua_pushboolean(L, on);
  vm_call_unmetered(L, state->meter, 1, 0);
  state->times_compiler = on;
}

void trace_acquire_vm(lua_State *L) {
  TraceState *state = trace_state_of(L);
  if (state->counting) return;
  vm_acquire(L, state->meter, VM_GAUGE_COUNTS);
  /* vm_acquire may have run a finalizer that recorded an event, and so got here first. The meter
   * has then been acquired twice, and this undoes the second time. */
  if (state->counting) vm_release(L, state->meter, VM_GAUGE_COUNTS);
  state->counting = true;
  state->times_started++;
  switch_compiler_timing(L, state, true);
}

void trace_release_vm(lua_State *L) {
  TraceState *state = trace_state_of(L);
  if (!state->counting || state->closed) return;
  state->counting = false;
  vm_release(L, state->meter, VM_GAUGE_COUNTS);
  /* The next event then goes through trace_lane_for, which restarts the counting if need be. */
  trace_invalidate();
  switch_compiler_timing(L, state, false);
}

bool trace_read_vm(void *owner_record, GaugeReading *readings) {
  const Coroutine *coroutine = owner_record;
  const TraceState *state = coroutine->state;
  if (!state->counting) return false;
  int64_t generation = state->times_started;
  int64_t bytes = vm_total(coroutine->thread, state->meter, VM_BYTES).value;
  int64_t allocations = vm_total(coroutine->thread, state->meter, VM_ALLOCATIONS).value;
  int64_t collections = vm_total(coroutine->thread, state->meter, VM_COLLECTIONS).value;
  readings[GAUGE_BYTES] = (GaugeReading){bytes, generation};
  readings[GAUGE_ALLOCATIONS] = (GaugeReading){allocations, generation};
  readings[GAUGE_COLLECTIONS] = (GaugeReading){collections, generation};
  readings[GAUGE_FREED] = (GaugeReading){vm_freed(state->meter), generation};
  readings[GAUGE_COMPILER_TIME] =
      (GaugeReading){state->compiler_ns, state->times_compiler ? generation : -1};
  return true;
}

/* tracing.set_compiler_switch(switch) has switch(on) called when the gauges start or stop. */
static int set_compiler_switch(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, COMPILER_SWITCH);
  return 0;
}

/* tracing.add_compiler_time(ns) */
static int add_compiler_time(lua_State *L) {
  trace_state_of(L)->compiler_ns += luaL_checkinteger(L, 1);
  return 0;
}

/* tracing.cpu_time() returns the calling thread's, in nanoseconds. */
static int cpu_time(lua_State *L) {
  lua_pushinteger(L, clock_read_ns(CLOCK_THREAD_CPUTIME_ID));
  return 1;
}

void trace_add_gauges(lua_State *L) {
  bind_set_function(L, "set_compiler_switch", set_compiler_switch);
  bind_set_function(L, "add_compiler_time", add_compiler_time);
  bind_set_function(L, "cpu_time", cpu_time);
}
