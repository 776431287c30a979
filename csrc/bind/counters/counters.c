/* The counters handle. Lua decides what goes into its slots; this switches and reads them. */
#include "bind/counters/counters.h"

#include <errno.h>
#include <math.h>

#include "os/self.h"

#define COUNTERS_TYPE "luaperf.Counters"

/* The handle's user values: the function that readies a Reading, Counters.ready, and the names. */
enum { VALUE_ADOPT = 1, VALUE_READY, VALUE_NAMES };

/* The array part of a Reading's metatable. */
enum { READING_ADOPT = 1, READING_COVERAGE };

static Counters *check_open(lua_State *L, Counters *counters) {
  if (!counters->open) luaL_error(L, "the counters are closed");
  return counters;
}

Counters *counters_check(lua_State *L, int index) {
  return check_open(L, luaL_checkudata(L, index, COUNTERS_TYPE));
}

static Counters *check_self(lua_State *L) {
  return check_open(L, bind_check_self(L, COUNTERS_TYPE));
}

/* A forked child shares the descriptors, so switching them would switch the parent's. */
static bool forked(const Counters *counters) {
  return counters->owner != self_pid();
}

static int refuse(lua_State *L, const Counters *counters, int error) {
  if (forked(counters)) return bind_result(L, EPERM, "the counters belong to the parent process");
  return bind_result(L, error, "cannot use the counters");
}

static bool free_running(const Slot *slot) {
  return slot->source < SOURCE_KERNEL;
}

static Count source_total(lua_State *L, const Counters *counters, const Slot *slot) {
  if (slot->source != SOURCE_SWITCHES) return vm_total(L, counters->meter, slot->source);
  Switches switches = self_thread_switches();
  return (Count){.value = switches.voluntary + switches.involuntary};
}

/* What a free-running slot has counted in the present round. */
static Count round_total(lua_State *L, const Counters *counters, const Slot *slot) {
  if (slot->source == SOURCE_SWITCHES && !pthread_equal(counters->thread, pthread_self())) {
    return (Count){.enabled_ns = 1}; /* getrusage would speak of the wrong thread: lost */
  }
  return count_minus(source_total(L, counters, slot), slot->started);
}

int counters_sample(lua_State *L, Counters *counters, Count *totals) {
  if (forked(counters)) return EPERM;
  for (int i = 0; i < counters->size; i++) {
    const Slot *slot = &counters->slots[i];
    totals[i] = slot->held;
    if (counters->running && free_running(slot)) {
      totals[i] = count_plus(slot->held, round_total(L, counters, slot));
    }
  }
  return counter_set_read(&counters->set, totals);
}

static int start(lua_State *L, Counters *counters) {
  if (forked(counters)) return EPERM;
  if (counters->running) return 0;
  if (counters->vm_kinds) vm_acquire(L, counters->meter, counters->vm_kinds);
  counters->running = true;
  for (int i = 0; i < counters->size; i++) {
    Slot *slot = &counters->slots[i];
    if (!free_running(slot)) continue;
    slot->started = source_total(L, counters, slot);
    if (slot->source == SOURCE_SWITCHES && !pthread_equal(counters->thread, pthread_self())) {
      slot->held.enabled_ns++;
    }
  }
  return counter_set_enable(&counters->set);
}

static int stop(lua_State *L, Counters *counters) {
  if (!counters->running) return forked(counters) ? EPERM : 0;
  int error = forked(counters) ? EPERM : counter_set_disable(&counters->set);
  counters->running = false;
  /* First, because taking the hooks out is what finds a lost one. It adds nothing to the totals. */
  if (counters->vm_kinds) vm_release(L, counters->meter, counters->vm_kinds);
  for (int i = 0; i < counters->size; i++) {
    Slot *slot = &counters->slots[i];
    if (free_running(slot)) slot->held = count_plus(slot->held, round_total(L, counters, slot));
  }
  return error;
}

static void store_partial(lua_State *L, const char *name, Count count, int reading, int coverage) {
  double share = count_coverage(count);
  share < 1 ? lua_pushnumber(L, share) : lua_pushnil(L);
  lua_setfield(L, coverage, name);
  if (share == 0) {
    lua_pushnil(L);
  } else {
    lua_pushinteger(L, share < 1 ? llround((double)count.value / share) : count.value);
  }
  lua_setfield(L, reading, name);
}

void counters_store(lua_State *L, const Counters *counters, const Count *counts, int reading,
                    int coverage) {
  for (int i = 0; i < counters->size; i++) {
    const Slot *slot = &counters->slots[i];
    if (slot->source == SOURCE_NONE) continue;
    if (coverage) {
      store_partial(L, slot->name, counts[i], reading, coverage);
    } else {
      lua_pushinteger(L, counts[i].value);
      lua_setfield(L, reading, slot->name);
    }
  }
}

/* Makes argument 2 a Reading that is ready for the handle, and pushes its metatable. */
static void ready_reading(lua_State *L, Counters *counters) {
  lua_settop(L, 2);
  if (!lua_isnil(L, 2)) luaL_checktype(L, 2, LUA_TTABLE);
  lua_getiuservalue(L, 1, VALUE_ADOPT);
  if (lua_getmetatable(L, 2) && lua_rawgeti(L, 4, READING_ADOPT) && lua_rawequal(L, 3, 5)) {
    lua_settop(L, 4);
  } else {
    lua_settop(L, 3);
    lua_insert(L, 2);
    vm_call_unmetered(L, counters->meter, 1, 1);
    if (!lua_istable(L, 2) || !lua_getmetatable(L, 2)) luaL_error(L, "not a Reading");
  }
  counters->ready = lua_topointer(L, -1);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, 1, VALUE_READY);
}

/* Returns the Reading since the last reset. With `lap`, the same sample is also the next reset. */
static inline int read_into(lua_State *L, Counters *counters, bool lap) {
  Count counts[COUNT_MAX_EVENTS];
  int error = counters_sample(L, counters, counts);
  if (error) return refuse(L, counters, error);
  for (int i = 0; i < counters->size; i++) {
    Count total = counts[i];
    counts[i] = count_minus(total, counters->slots[i].baseline);
    counters->ever_partial |= counts[i].running_ns < counts[i].enabled_ns;
    if (lap) counters->slots[i].baseline = total;
  }
  if (!lua_getmetatable(L, 2) || lua_topointer(L, -1) != counters->ready)
    ready_reading(L, counters);
  bool partial = counters->ever_partial && lua_rawgeti(L, -1, READING_COVERAGE) == LUA_TTABLE;
  counters_store(L, counters, counts, 2, partial ? lua_gettop(L) : 0);
  lua_settop(L, 2);
  return 1;
}

static int method_start(lua_State *L) {
  Counters *counters = check_self(L);
  int error = start(L, counters);
  return error ? refuse(L, counters, error) : bind_result(L, 0, NULL);
}

static int method_stop(lua_State *L) {
  Counters *counters = check_self(L);
  int error = stop(L, counters);
  return error ? refuse(L, counters, error) : bind_result(L, 0, NULL);
}

static int method_reset(lua_State *L) {
  Counters *counters = check_self(L);
  Count totals[COUNT_MAX_EVENTS];
  int error = counters_sample(L, counters, totals);
  if (error) return refuse(L, counters, error);
  for (int i = 0; i < counters->size; i++) counters->slots[i].baseline = totals[i];
  return bind_result(L, 0, NULL);
}

static int method_read(lua_State *L) {
  return read_into(L, check_self(L), false);
}

static int method_close(lua_State *L) {
  Counters *counters = luaL_checkudata(L, 1, COUNTERS_TYPE);
  counters->open = false;
  counter_set_truncate(&counters->set, 0);
  stop(L, counters);
  return 0;
}

static int method_finish(lua_State *L) {
  Counters *counters = check_self(L);
  int error = stop(L, counters);
  int results = error ? refuse(L, counters, error) : read_into(L, counters, false);
  method_close(L);
  return results;
}

/* For luaperf's own Lua code: functions rather than methods, to keep them off the public handle. */

static int counters_new(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  luaL_argcheck(L, lua_rawlen(L, 1) <= COUNT_MAX_EVENTS, 1, "too many events");
  int size = (int)lua_rawlen(L, 1);
  Counters *counters =
      bind_new(L, COUNTERS_TYPE, sizeof *counters + size * sizeof(Slot), VALUE_NAMES + size);
  counters->meter = vm_meter(L);
  counters->owner = self_pid();
  counters->thread = pthread_self();
  counters->open = true;
  counters->size = size;
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, -2, VALUE_ADOPT);
  for (int i = 0; i < size; i++) {
    counters->slots[i].source = SOURCE_NONE;
    lua_rawgeti(L, 1, i + 1);
    counters->slots[i].name = bind_check_text(L, -1);
    lua_setiuservalue(L, -2, VALUE_NAMES + i);
  }
  return 1;
}

static int check_slot(lua_State *L, const Counters *counters) {
  lua_Integer slot = luaL_checkinteger(L, 2);
  luaL_argcheck(L, slot >= 1 && slot <= counters->size, 2, "no such slot");
  luaL_argcheck(L, !counters->running, 1, "already started");
  return (int)slot - 1;
}

static int counters_source(lua_State *L) {
  static const char *const names[] = {
      "lua.instructions", "lua.allocations", "lua.bytes", "lua.collections",
      "switches",         "kernel",          "none",      NULL};
  Counters *counters = counters_check(L, 1);
  int source = luaL_checkoption(L, 3, NULL, names);
  counters->slots[check_slot(L, counters)].source = source;
  if (source < VM_KINDS) counters->vm_kinds |= 1U << source;
  return 0;
}

struct perf_event_attr bind_event_attr(lua_State *L, int index) {
  return (struct perf_event_attr){.type = (uint32_t)bind_integer_field(L, index, "type", 0),
                                  .config = (uint64_t)bind_integer_field(L, index, "config", 0),
                                  .config1 = (uint64_t)bind_integer_field(L, index, "config1", 0),
                                  .config2 = (uint64_t)bind_integer_field(L, index, "config2", 0),
                                  .exclude_user = bind_flag_field(L, index, "exclude_user"),
                                  .exclude_kernel = bind_flag_field(L, index, "exclude_kernel"),
                                  .exclude_hv = bind_flag_field(L, index, "exclude_hv"),
                                  .exclude_guest = bind_flag_field(L, index, "exclude_guest"),
                                  .inherit = bind_flag_field(L, index, "inherit"),
                                  .enable_on_exec = bind_flag_field(L, index, "enable_on_exec")};
}

static int counters_add(lua_State *L) {
  Counters *counters = counters_check(L, 1);
  luaL_checktype(L, 3, LUA_TTABLE);
  static const char *const times[] = {"both", "running", "none", "reference", NULL};
  lua_settop(L, 4);
  lua_getfield(L, 3, "times");
  CounterRequest request = {
      .slot = check_slot(L, counters),
      .pid = (pid_t)bind_integer_field(L, 3, "pid", 0),
      .cpu = (int)bind_integer_field(L, 3, "cpu", -1),
      .times = (CounterTimes)luaL_checkoption(L, 5, "both", times),
      .user_read = bind_flag_field(L, 3, "user_read"),
      .attr = bind_event_attr(L, 3),
  };
  if (bind_flag_field(L, 3, "inherit_thread")) counter_request_threads_only(&request);
  lua_Integer group = luaL_optinteger(L, 4, counters->set.size + 1);
  luaL_argcheck(L, group >= 1 && group <= counters->set.size + 1, 4, "no such group");
  int error = counter_set_add(&counters->set, (int)group - 1, &request);
  if (error) return bind_result(L, error, NULL);
  lua_pushinteger(L, group);
  return 1;
}

static int counters_drop(lua_State *L) {
  Counters *counters = counters_check(L, 1);
  lua_Integer first = luaL_checkinteger(L, 2);
  luaL_argcheck(L, first >= 1 && first <= counters->set.size + 1, 2, "no such group");
  counter_set_truncate(&counters->set, (int)first - 1);
  return 0;
}

static int counters_map(lua_State *L) {
  lua_pushinteger(L, counter_set_map(&counters_check(L, 1)->set));
  return 1;
}

static int counters_lap(lua_State *L) {
  return read_into(L, counters_check(L, 1), true);
}

/* Starts, calls and stops with no Lua instruction in between. An error leaves them running. */
static int counters_call(lua_State *L) {
  Counters *counters = counters_check(L, 1);
  luaL_checkany(L, 2);
  int error = start(L, counters);
  if (!error) {
    lua_call(L, lua_gettop(L) - 2, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    stop(L, counters);
    return lua_gettop(L) - 1;
  }
  refuse(L, counters, error);
  lua_pop(L, 1);
  return lua_error(L);
}

void bind_counters(lua_State *L) {
  static const luaL_Reg methods[] = {{"start", method_start},   {"stop", method_stop},
                                     {"reset", method_reset},   {"read", method_read},
                                     {"finish", method_finish}, {NULL, NULL}};
  static const luaL_Reg functions[] = {
      {"counters", counters_new},       {"counters_source", counters_source},
      {"counters_add", counters_add},   {"counters_drop", counters_drop},
      {"counters_map", counters_map},   {"counters_lap", counters_lap},
      {"counters_call", counters_call}, {NULL, NULL}};
  bind_class(L, COUNTERS_TYPE, methods, method_close);
  luaL_setfuncs(L, functions, 0);
}
