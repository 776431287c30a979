/* Starts, stops and reads a counters handle. */
#include "agent/counters/counters.h"

#include <errno.h>
#include <math.h>

#include "base/self.h"

/* The arguments of the functions that return a Reading: the handle, and a table to refill. */
enum { SELF = 1, INTO };

/* What the metatable of a Reading has at 1 and 2: the function that made it, and its coverage. */
enum { READING_MAKER = 1, READING_COVERAGE };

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

/* A forked child shares the descriptors, so starting or stopping there would affect the parent. */
static bool in_forked_child(const Counters *counters) {
  return counters->owner != self_pid();
}

/* Pushes true if `error` is 0, and otherwise nil, a message and the errno. */
static int push_result(lua_State *L, const Counters *counters, int error) {
  if (error && in_forked_child(counters)) {
    return bind_result(L, EPERM, "the counters belong to the parent process");
  }
  return bind_result(L, error, "cannot use the counters");
}

/* Returns whether the slot's source cannot be stopped, so that a round's count is a difference.
 * Such sources come before SOURCE_KERNEL: SOURCE_SWITCHES, and all lua.* events but lua.peak. */
static bool is_free_running(const Slot *slot) {
  return slot->source < SOURCE_KERNEL && slot->source != VM_PEAK;
}

/* getrusage tells of the calling thread, so from any other thread the count of switches is lost. */
static bool on_wrong_thread(const Counters *counters, const Slot *slot) {
  return slot->source == SOURCE_SWITCHES && !pthread_equal(counters->thread, pthread_self());
}

/* Returns what a free-running source has counted so far, whether or not the handle was running. */
static Count source_total(lua_State *L, const Counters *counters, const Slot *slot) {
  if (slot->source != SOURCE_SWITCHES) return vm_total(L, counters->meter, slot->source);
  Switches switches = self_thread_switches();
  return (Count){.value = switches.voluntary + switches.involuntary};
}

/* Returns the total of a free-running slot, including the current round. */
static Count total_with_round(lua_State *L, const Counters *counters, const Slot *slot) {
  if (on_wrong_thread(counters, slot)) return count_mark_lost(slot->finished_rounds);
  Count this_round = count_minus(source_total(L, counters, slot), slot->round_start);
  return count_plus(slot->finished_rounds, this_round);
}

/* Returns the highest lua.peak of any round since the reset, including the current one. */
static int64_t highest_peak(const Counters *counters) {
  if (!counters->running || counters->peak_watch == NO_WATCH) return counters->peak_of_rounds;
  int64_t this_round = vm_watch_rise(counters->meter, counters->peak_watch);
  return this_round > counters->peak_of_rounds ? this_round : counters->peak_of_rounds;
}

void counters_restart_peak(Counters *counters) {
  if (counters->peak_watch == NO_WATCH) return;
  counters->peak_of_rounds = 0;
  vm_watch_restart(counters->meter, counters->peak_watch);
}

/* Makes later readings count from a sample that was just taken. */
static void reset_to(Counters *counters, const Count *totals) {
  for (int i = 0; i < counters->size; i++) {
    if (counters->slots[i].source != VM_PEAK) counters->slots[i].baseline = totals[i];
  }
  counters_restart_peak(counters);
}

int counters_sample(lua_State *L, Counters *counters, Count *totals) {
  if (in_forked_child(counters)) return EPERM;
  for (int i = 0; i < counters->size; i++) {
    const Slot *slot = &counters->slots[i];
    if (counters->running && is_free_running(slot)) {
      totals[i] = total_with_round(L, counters, slot);
    } else if (slot->source == VM_PEAK) {
      totals[i] = (Count){.value = highest_peak(counters)};
    } else {
      totals[i] = slot->finished_rounds;
    }
  }
  return counter_set_read(&counters->set, totals);
}

/* Begins a round, unless one is under way. Returns 0 or an errno. */
static int start(lua_State *L, Counters *counters) {
  if (in_forked_child(counters)) return EPERM;
  if (counters->running) return 0;
  if (counters->vm_kinds) vm_acquire(L, counters->meter, counters->vm_kinds);
  if (counters->peak_watch != NO_WATCH) vm_watch_restart(counters->meter, counters->peak_watch);
  counters->running = true;
  for (int i = 0; i < counters->size; i++) {
    Slot *slot = &counters->slots[i];
    if (!is_free_running(slot)) continue;
    slot->round_start = source_total(L, counters, slot);
    if (on_wrong_thread(counters, slot)) {
      slot->finished_rounds = count_mark_lost(slot->finished_rounds);
    }
  }
  return counter_set_enable(&counters->set);
}

/* Ends the round, if one is under way. Returns 0 or an errno. */
static int stop(lua_State *L, Counters *counters) {
  int error = in_forked_child(counters) ? EPERM : 0;
  if (!counters->running) return error;
  if (!error) error = counter_set_disable(&counters->set);
  counters->peak_of_rounds = highest_peak(counters);
  counters->running = false;
  /* The meter is released before it is read, because releasing is what notices that other code
   * has replaced one of the meter's hooks. Releasing adds nothing to the totals. */
  if (counters->vm_kinds) vm_release(L, counters->meter, counters->vm_kinds);
  for (int i = 0; i < counters->size; i++) {
    Slot *slot = &counters->slots[i];
    if (is_free_running(slot)) slot->finished_rounds = total_with_round(L, counters, slot);
  }
  return error;
}

/* Stores one count, scaled up to the whole time, and its coverage. A full count gets no coverage,
 * and an event that was never counted gets no count. The nils erase what an earlier reading left in
 * the tables. */
static void store_scaled(lua_State *L, const char *name, Count count, int reading, int coverage) {
  double share = count_coverage(count);
  if (share >= 1) {
    lua_pushinteger(L, count.value);
    lua_pushnil(L);
  } else if (share > 0) {
    lua_pushinteger(L, llround((double)count.value / share));
    lua_pushnumber(L, share);
  } else {
    lua_pushnil(L);
    lua_pushnumber(L, 0);
  }
  lua_setfield(L, coverage, name);
  lua_setfield(L, reading, name);
}

void counters_store(lua_State *L, const Counters *counters, const Count *counts, int reading,
                    int coverage) {
  for (int i = 0; i < counters->size; i++) {
    const Slot *slot = &counters->slots[i];
    if (slot->source == SOURCE_NONE) continue;
    if (coverage) {
      store_scaled(L, slot->name, counts[i], reading, coverage);
    } else {
      lua_pushinteger(L, counts[i].value);
      lua_setfield(L, reading, slot->name);
    }
  }
}

/* Returns whether INTO is a Reading that was made for this handle. */
static bool is_own_reading(lua_State *L) {
  if (!lua_getmetatable(L, INTO)) return false;
  lua_rawgeti(L, -1, READING_MAKER);
  lua_getiuservalue(L, SELF, VALUE_MAKE_READING);
  bool same_maker = lua_rawequal(L, -1, -2);
  lua_pop(L, 3);
  return same_maker;
}

/* Makes INTO, which is a table or nil, a Reading for this handle. Pushes its metatable. */
static void prepare_reading(lua_State *L, Counters *counters) {
  lua_settop(L, INTO);
  if (!lua_isnil(L, INTO)) luaL_checktype(L, INTO, LUA_TTABLE);
  if (!is_own_reading(L)) {
    lua_getiuservalue(L, SELF, VALUE_MAKE_READING);
    /* This puts the function below its argument, so that its result ends up at INTO. */
    lua_insert(L, INTO);
    vm_call_unmetered(L, counters->meter, 1, 1);
  }
  bool has_metatable = lua_istable(L, INTO) && lua_getmetatable(L, INTO);
  if (!has_metatable) luaL_error(L, "not a Reading");
  counters->reading_metatable = lua_topointer(L, -1);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, SELF, VALUE_READING_METATABLE);
}

/* Pushes the coverage table of the metatable on top. Returns its index, or 0 if there is none. */
static int push_coverage(lua_State *L) {
  int type = lua_rawgeti(L, -1, READING_COVERAGE);
  return type == LUA_TTABLE ? lua_gettop(L) : 0;
}

/* Returns to Lua a Reading of the counts since the last reset. With `also_reset`, the same sample
 * is the next reset, so that no event falls between the two. */
static inline int read_into(lua_State *L, Counters *counters, bool also_reset) {
  Count totals[COUNT_MAX_EVENTS];
  Count counts[COUNT_MAX_EVENTS];
  int error = counters_sample(L, counters, totals);
  if (error) return push_result(L, counters, error);
  for (int i = 0; i < counters->size; i++) {
    counts[i] = count_minus(totals[i], counters->slots[i].baseline);
    if (count_is_partial(counts[i])) counters->ever_partial = true;
  }
  if (also_reset) reset_to(counters, totals);
  /* These three lines leave the metatable of the Reading on top of the stack. */
  bool has_metatable = lua_getmetatable(L, INTO);
  bool same_as_last_time = has_metatable && lua_topointer(L, -1) == counters->reading_metatable;
  if (!same_as_last_time) prepare_reading(L, counters);
  int coverage = counters->ever_partial ? push_coverage(L) : 0;
  counters_store(L, counters, counts, INTO, coverage);
  lua_settop(L, INTO);
  return 1;
}

static int method_start(lua_State *L) {
  Counters *counters = check_self(L);
  int error = start(L, counters);
  return push_result(L, counters, error);
}

static int method_stop(lua_State *L) {
  Counters *counters = check_self(L);
  int error = stop(L, counters);
  return push_result(L, counters, error);
}

static int method_reset(lua_State *L) {
  Counters *counters = check_self(L);
  Count totals[COUNT_MAX_EVENTS];
  int error = counters_sample(L, counters, totals);
  if (!error) reset_to(counters, totals);
  return push_result(L, counters, error);
}

/* All that this calls is inlined, because each return after its system call is mispredicted. */
__attribute__((flatten)) static int method_read(lua_State *L) {
  return read_into(L, check_self(L), false);
}

static int method_close(lua_State *L) {
  Counters *counters = luaL_checkudata(L, SELF, COUNTERS_TYPE);
  counters->open = false;
  counter_set_truncate(&counters->set, 0);
  if (counters->peak_watch != NO_WATCH) vm_watch_close(counters->meter, counters->peak_watch);
  counters->peak_watch = NO_WATCH;
  stop(L, counters);
  return 0;
}

static int method_finish(lua_State *L) {
  Counters *counters = check_self(L);
  int error = stop(L, counters);
  int results = error ? push_result(L, counters, error) : read_into(L, counters, false);
  method_close(L);
  return results;
}

static int counters_lap(lua_State *L) {
  return read_into(L, counters_check(L, SELF), true);
}

/* No Lua instruction runs between the start and the call, or between the call and the stop. */
static int counters_call(lua_State *L) {
  Counters *counters = counters_check(L, SELF);
  luaL_checkany(L, 2);
  int error = start(L, counters);
  if (error) {
    push_result(L, counters, error);
    lua_pop(L, 1); /* This leaves the message on top. */
    return lua_error(L);
  }
  lua_call(L, lua_gettop(L) - 2, LUA_MULTRET);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  stop(L, counters);
  return lua_gettop(L) - 1;
}

void bind_counters(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"start", method_start}, {"stop", method_stop},     {"reset", method_reset},
      {"read", method_read},   {"finish", method_finish}, {NULL, NULL},
  };
  bind_class(L, COUNTERS_TYPE, methods, method_close);
  /* These are for luaperf's own code. As functions, they stay off the public handle. */
  bind_set_function(L, "counters_lap", counters_lap);
  bind_set_function(L, "counters_call", counters_call);
}
