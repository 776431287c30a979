/* Begins and ends the zones of agent/zone_wrappers.lua in a Lua that has no to-be-closed values.
 *
 * On LuaJIT a wrapper catches errors, and ends its zone itself. On PUC Lua it does not, because a
 * protected call would lose the traceback, limit recursion to 200 calls, and on 5.1 forbid yields.
 * An error then skips the end of the zone. So this file keeps each wrapper's frame, and before each
 * event ends the zones whose frames have gone. A frame is Lua's record of one call on its stack.
 *
 * Argument 1 of each Lua function here is a tracer, or nil for the installed one. */
#include "agent/trace/trace.h"

#if LUA_VERSION_NUM < 504

#include "agent/vm/state.h"
#include "stack/layouts.h"

/* A wrapper's call that has a zone. */
typedef struct {
  __typeof__(((lua_Debug *)NULL)->i_ci) frame;
  const void *wrapper;
  uint64_t depth;
} WrappedCall;

/* Returns the coroutine's WrappedCall items for a lane, or NULL if it has none. */
static Buffer *find_calls(Coroutine *coroutine, const Lane *lane) {
  for (int i = 0; i < COROUTINE_STACKS; i++) {
    if (coroutine->wrapped[i].stamp == lane->stamp) return &coroutine->wrapped[i].calls;
  }
  return NULL;
}

/* Does the same, but takes over an empty list if need be, or else that of the oldest lane. */
static Buffer *claim_calls(Coroutine *coroutine, const Lane *lane) {
  Buffer *calls = find_calls(coroutine, lane);
  if (calls) return calls;
  WrappedCalls *best = &coroutine->wrapped[0];
  for (int i = 1; i < COROUTINE_STACKS && best->calls.size > 0; i++) {
    WrappedCalls *other = &coroutine->wrapped[i];
    if (other->calls.size == 0 || other->stamp < best->stamp) best = other;
  }
  best->stamp = lane->stamp;
  best->calls.size = 0;
  return &best->calls;
}

static const WrappedCall *last_call(const Buffer *calls) {
  if (!calls || calls->size == 0) return NULL;
  const WrappedCall *end = (const void *)(calls->bytes + calls->size);
  return end - 1;
}

/* Returns whether a call's frame is among those that led to `inner`. In 5.1 a frame is an index. */
static bool is_outside(const WrappedCall *call, const lua_Debug *inner) {
#if LUA_VERSION_NUM == 501
  return call->frame < inner->i_ci;
#else
  /* The API takes quadratic time to list frames. Since 5.2, they have had this link in one place.
   */
  const char *frame = (const char *)inner->i_ci;
  while (frame) {
    memcpy(&frame, frame + PUC_5_4_3.call.caller, sizeof frame);
    if (frame == (const char *)call->frame) return true;
  }
  return false;
#endif
}

static const void *function_of(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "f", frame);
  const void *function = lua_topointer(L, -1);
  lua_pop(L, 1);
  return function;
}

/* Returns whether a call is still going on, outside the one at `level`. */
static bool is_going_on(lua_State *L, const WrappedCall *call, int level) {
  lua_Debug frame;
  if (!lua_getstack(L, level, &frame) || !is_outside(call, &frame)) return false;
  frame.i_ci = call->frame;
  return function_of(L, &frame) == call->wrapper;
}

void trace_end_failed_calls(lua_State *L, Lane *lane, int level) {
  Buffer *calls = find_calls(lane->owner_record, lane);
  const WrappedCall *call = last_call(calls);
  while (call && !is_going_on(L, call, level)) {
    record_abandon(lane, call->depth);
    calls->size -= sizeof *call;
    call = last_call(calls);
  }
}

/* Keeps the frame of the wrapper that has called the running function. */
static void keep_frame(lua_State *L, Lane *lane) {
  lua_Debug frame;
  /* The hook of --calls sees where an error ends, and ends the zones itself. */
  if (state_is_luajit() || trace_is_followed(L) || !lua_getstack(L, 1, &frame)) return;
  WrappedCall call = {frame.i_ci, function_of(L, &frame), lane->stack->depth};
  buffer_add(claim_calls(lane->owner_record, lane), &call, sizeof call);
}

static Lane *lane_of_argument(lua_State *L) {
  if (!lua_isnil(L, 1)) return trace_lane_for(L, luaL_checkudata(L, 1, TRACER_TYPE));
  if (!trace_is_active()) return NULL;
  Lane *lane = trace_cached_lane();
  return lane && trace_is_owner(lane, L) ? lane : trace_lane_for(L, NULL);
}

/* tracing.open_call(tracer, name) begins a scoped zone, and returns its depth. It returns nothing
 * if nothing is being recorded, or the zone would be too deep. */
static int open_call(lua_State *L) {
  Lane *lane = lane_of_argument(L);
  if (lane && lua_type(L, 2) != LUA_TSTRING) {
    if (!lua_tostring(L, 2)) {
      lua_pushstring(L, "bad argument #1 to 'call' (string expected)");
      return lua_error(L);
    }
    lane = lane_of_argument(L); /* Making a string of a number may have run finalizers. */
  }
  if (!lane) return 0;
  trace_end_failed_calls(L, lane, 1);
  if (!record_has_depth_left(lane)) return 0;
  keep_frame(L, lane);
  Text name;
  name.bytes = lua_tolstring(L, 2, &name.size);
  lua_pushinteger(L, (lua_Integer)lane->stack->depth);
  record_begin(lane, name, MARK_SCOPED);
  return 1;
}

/* Ends the zone whose depth is argument 2. */
static void end_zone(lua_State *L, Tag tag) {
  Lane *lane = lane_of_argument(L);
  if (!lane) return;
  trace_end_failed_calls(L, lane, 0);
  uint64_t depth = (uint64_t)lua_tonumber(L, 2);
  Buffer *calls = find_calls(lane->owner_record, lane);
  const WrappedCall *call = last_call(calls);
  if (call && call->depth == depth) calls->size -= sizeof *call;
  record_close(lane, depth, tag);
}

/* tracing.close_call(tracer, depth, ...) ends the zone, and returns its other arguments. */
static int close_call(lua_State *L) {
  end_zone(L, TAG_END);
  return lua_gettop(L) - 2;
}

/* tracing.close_caught_call(tracer, depth, succeeded) ends the zone of a protected call. */
static int close_caught_call(lua_State *L) {
  end_zone(L, lua_toboolean(L, 3) ? TAG_END : TAG_END_ERROR);
  return 0;
}

void trace_add_wrapped(lua_State *L) {
  bind_set_function(L, "open_call", open_call);
  bind_set_function(L, "close_call", close_call);
  bind_set_function(L, "close_caught_call", close_caught_call);
}

#endif
