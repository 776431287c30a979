/* Builds a counters handle, one slot at a time. Lua decides what goes into each slot.
 *
 * Lua numbers slots and groups from 1.
 *
 * These are functions of the module rather than methods, to keep them off the public handle. */
#include "agent/counters/counters.h"
#include "base/self.h"

static int counters_new(lua_State *L) {
  enum { NAMES = 1, MAKE_READING };
  luaL_checktype(L, NAMES, LUA_TTABLE);
  luaL_checktype(L, MAKE_READING, LUA_TFUNCTION);
  luaL_argcheck(L, lua_rawlen(L, NAMES) <= COUNT_MAX_EVENTS, NAMES, "too many events");
  int size = (int)lua_rawlen(L, NAMES);
  size_t bytes = sizeof(Counters) + size * sizeof(Slot);
  Counters *counters = bind_new(L, COUNTERS_TYPE, bytes, VALUE_FIRST_NAME + size);
  counters->meter = vm_meter(L);
  counters->owner = self_pid();
  counters->thread = pthread_self();
  counters->peak_watch = NO_WATCH;
  counters->open = true;
  counters->size = size;
  lua_pushvalue(L, MAKE_READING);
  lua_setiuservalue(L, -2, VALUE_MAKE_READING);
  for (int i = 0; i < size; i++) {
    counters->slots[i].source = SOURCE_NONE;
    lua_rawgeti(L, NAMES, i + 1);
    counters->slots[i].name = bind_check_text(L, -1);
    lua_setiuservalue(L, -2, VALUE_FIRST_NAME + i);
  }
  return 1;
}

/* Returns the slot that argument 2 names, counted from 0. Raises if the handle is running. */
static int check_slot(lua_State *L, const Counters *counters) {
  lua_Integer slot = luaL_checkinteger(L, 2);
  luaL_argcheck(L, slot >= 1 && slot <= counters->size, 2, "no such slot");
  luaL_argcheck(L, !counters->running, 1, "already started");
  return (int)slot - 1;
}

/* Returns the group that an argument names, counted from 0. The argument may be one past the last
 * group, to start a new one. */
static int check_group(lua_State *L, const Counters *counters, int index) {
  lua_Integer group = luaL_checkinteger(L, index);
  luaL_argcheck(L, group >= 1 && group <= counters->set.size + 1, index, "no such group");
  return (int)group - 1;
}

static int counters_source(lua_State *L) {
  static const char *const names[] = {
      [VM_INSTRUCTIONS] = "lua.instructions",
      [VM_ALLOCATIONS] = "lua.allocations",
      [VM_BYTES] = "lua.bytes",
      [VM_COLLECTIONS] = "lua.collections",
      [VM_PEAK] = "lua.peak",
      [SOURCE_SWITCHES] = "switches",
      [SOURCE_KERNEL] = "kernel",
      [SOURCE_NONE] = "none",
      NULL,
  };
  Counters *counters = counters_check(L, 1);
  int source = luaL_checkoption(L, 3, NULL, names);
  int slot = check_slot(L, counters);
  if (source == VM_PEAK && counters->peak_watch == NO_WATCH) {
    counters->peak_watch = vm_watch_open(L, counters->meter);
  }
  counters->slots[slot].source = source;
  /* The sources continue the numbering of VmKind, so one below VM_KINDS is a lua.* event. */
  if (source < VM_KINDS) counters->vm_kinds |= 1U << source;
  return 0;
}

/* The fields are the kernel's, and `man perf_event_open` describes them. `type` and the `config`
 * fields select the event. Each `exclude_` flag leaves out what happens in one place: user space,
 * the kernel, the hypervisor (hv) or a virtual machine that this one hosts (guest). */
struct perf_event_attr bind_event_attr(lua_State *L, int index) {
  return (struct perf_event_attr){
      .type = (uint32_t)bind_integer_field(L, index, "type", 0),
      .config = (uint64_t)bind_integer_field(L, index, "config", 0),
      .config1 = (uint64_t)bind_integer_field(L, index, "config1", 0),
      .config2 = (uint64_t)bind_integer_field(L, index, "config2", 0),
      .exclude_user = bind_flag_field(L, index, "exclude_user"),
      .exclude_kernel = bind_flag_field(L, index, "exclude_kernel"),
      .exclude_hv = bind_flag_field(L, index, "exclude_hv"),
      .exclude_guest = bind_flag_field(L, index, "exclude_guest"),
      .inherit = bind_flag_field(L, index, "inherit"),
      .enable_on_exec = bind_flag_field(L, index, "enable_on_exec"),
  };
}

/* Returns the CounterTimes that the field "times" names. counter/set.h explains the four values. */
static CounterTimes times_field(lua_State *L, int index) {
  static const char *const names[] = {
      [TIMES_BOTH] = "both",
      [TIMES_RUNNING] = "running",
      [TIMES_NONE] = "none",
      [TIMES_REFERENCE] = "reference",
      NULL,
  };
  lua_getfield(L, index, "times");
  int times = luaL_checkoption(L, lua_gettop(L), "both", names);
  lua_pop(L, 1);
  return (CounterTimes)times;
}

static int counters_add(lua_State *L) {
  enum { REQUEST = 3, GROUP };
  Counters *counters = counters_check(L, 1);
  luaL_checktype(L, REQUEST, LUA_TTABLE);
  CounterRequest request = {
      .slot = check_slot(L, counters),
      .pid = (pid_t)bind_integer_field(L, REQUEST, "pid", 0),
      .cpu = (int)bind_integer_field(L, REQUEST, "cpu", -1),
      .times = times_field(L, REQUEST),
      .user_read = bind_flag_field(L, REQUEST, "user_read"),
      .attr = bind_event_attr(L, REQUEST),
  };
  if (bind_flag_field(L, REQUEST, "inherit_thread")) counter_request_threads_only(&request);
  int group = lua_isnoneornil(L, GROUP) ? counters->set.size : check_group(L, counters, GROUP);
  int error = counter_set_add(&counters->set, group, &request);
  if (error) return bind_result(L, error, NULL);
  lua_pushinteger(L, group + 1);
  return 1;
}

static int counters_drop(lua_State *L) {
  Counters *counters = counters_check(L, 1);
  int first = check_group(L, counters, 2);
  counter_set_truncate(&counters->set, first);
  return 0;
}

static int counters_map(lua_State *L) {
  Counters *counters = counters_check(L, 1);
  lua_pushinteger(L, counter_set_map(&counters->set));
  return 1;
}

void bind_counters_setup(lua_State *L) {
  bind_set_function(L, "counters", counters_new);
  bind_set_function(L, "counters_source", counters_source);
  bind_set_function(L, "counters_add", counters_add);
  bind_set_function(L, "counters_drop", counters_drop);
  bind_set_function(L, "counters_map", counters_map);
}
