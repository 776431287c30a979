/* The recording calls that agent/compiled_zones.lua makes through LuaJIT's FFI, which keeps its
 * callers in compiled code. That file declares their types again.
 *
 * None of them may use Lua's API. Where that is needed, as for a coroutine's first event, a call
 * records nothing and returns NEEDS_LUA. The caller then makes the ordinary call instead.
 *
 * Each takes the TraceState, and a handle that is NULL for the installed tracer. An empty category
 * stands for none. */
#include "agent/trace/trace.h"

#if LUA_VERSION_NUM == 501

#include "agent/vm/state.h"

enum { DONE = 0, NO_ZONE = -1, NEEDS_LUA = -2 };

/* Sets `lane` to what trace_lane_for would return. Returns false if that takes Lua's API. */
TRACE_INLINE bool find_lane(TraceState *state, TracerHandle *handle, Lane **lane) {
  lua_State *running = running_coroutine(&state->running_field);
  *lane = handle ? NULL : trace_cached_lane();
  if (TRACE_UNLIKELY(!*lane)) *lane = trace_find_lane(handle);
  if (TRACE_LIKELY(!*lane || trace_is_owner(*lane, running))) return true;
  return trace_use_known_coroutine(state, running, *lane);
}

static int enter(TraceState *state, TracerHandle *handle, const char *name, size_t size,
                 const char *category, size_t category_size) {
  Lane *lane;
  if (!find_lane(state, handle, &lane)) return NEEDS_LUA;
  if (lane && category_size > 0) {
    record_begin_any(lane, &(Label){.name = {name, size}, .category = {category, category_size}},
                     0);
  } else if (lane) {
    record_begin(lane, (Text){name, size}, 0);
  }
  return DONE;
}

static int leave(TraceState *state, TracerHandle *handle) {
  Lane *lane;
  if (!find_lane(state, handle, &lane)) return NEEDS_LUA;
  if (lane) record_leave(lane);
  return DONE;
}

static int instant(TraceState *state, TracerHandle *handle, const char *name, size_t size,
                   const char *category, size_t category_size) {
  Lane *lane;
  if (!find_lane(state, handle, &lane)) return NEEDS_LUA;
  Label label = {.name = {name, size}, .category = {category, category_size}};
  if (lane) record_event(lane, TAG_INSTANT, &label);
  return DONE;
}

static int counter(TraceState *state, TracerHandle *handle, const char *name, size_t size,
                   const char *category, size_t category_size, double value) {
  Lane *lane;
  if (!find_lane(state, handle, &lane)) return NEEDS_LUA;
  Label label = {.name = {name, size}, .category = {category, category_size}};
  Arg arg = {.kind = ARG_FLOAT, .real = value};
  if (abi_is_whole(value)) arg = (Arg){.kind = ARG_INTEGER, .integer = (int64_t)value};
  if (lane) record_counter(lane, &label, arg);
  return DONE;
}

/* Begins a scoped zone. Returns its depth, or NO_ZONE, or NEEDS_LUA. */
static int open_call(TraceState *state, TracerHandle *handle, const char *name, size_t size) {
  Lane *lane;
  if (!find_lane(state, handle, &lane)) return NEEDS_LUA;
  if (!lane || !record_has_depth_left(lane)) return NO_ZONE;
  int depth = (int)lane->stack->depth;
  record_begin(lane, (Text){name, size}, MARK_SCOPED);
  return depth;
}

static int close_call(TraceState *state, TracerHandle *handle, int depth, int succeeded) {
  Lane *lane;
  if (!find_lane(state, handle, &lane)) return NEEDS_LUA;
  if (lane) record_close(lane, (uint64_t)depth, succeeded ? TAG_END : TAG_END_ERROR);
  return DONE;
}

static int is_enabled(const TracerHandle *handle) {
  return handle->tracer && handle->tracer->enabled;
}

static void set_address(lua_State *L, const char *key, void *address) {
  lua_pushlightuserdata(L, address);
  lua_setfield(L, -2, key);
}

/* tracing.addresses() returns the addresses of those functions, of the TraceState and of the flag
 * trace_active. It returns nothing if they cannot be used. */
static int addresses(lua_State *L) {
  TraceState *state = trace_state_of(L);
  if (!state_is_luajit() || !running_find(L, &state->running_field)) return 0;
  lua_newtable(L);
  set_address(L, "state", state);
  set_address(L, "active", &trace_active);
  set_address(L, "enter", (void *)enter);
  set_address(L, "leave", (void *)leave);
  set_address(L, "instant", (void *)instant);
  set_address(L, "counter", (void *)counter);
  set_address(L, "open_call", (void *)open_call);
  set_address(L, "close_call", (void *)close_call);
  set_address(L, "is_enabled", (void *)is_enabled);
  return 1;
}

void trace_add_compiled(lua_State *L) {
  bind_set_function(L, "addresses", addresses);
}

#endif
