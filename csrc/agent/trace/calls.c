/* Records each call of a function as a zone, for `luaperf trace --calls`.
 *
 * A zone is a named span of time. Here a frame is Lua's record of one call on its stack. trace.h
 * documents the exported functions, and the other terms. */
#include "agent/trace/function_names.h"
#include "agent/trace/trace.h"
#include "agent/vm/puc/hook.h"

/* These stand for the depth of a call that has no zone: one that began while nothing was being
 * recorded, and one of luaperf's own. */
#define NO_ZONE UINT64_MAX
#define OWN_CALL (UINT64_MAX - 1)

/* Returns the innermost call that has not ended, or NULL. */
static const Call *top_call(const Coroutine *coroutine) {
  const Buffer *calls = &coroutine->calls;
  if (calls->size == 0) return NULL;
  const Call *end = (const void *)(calls->bytes + calls->size);
  return end - 1;
}

/* Ends every call above the caller of the event's function. An error unwinds the stack without
 * return events, so any such call has either just returned or was ended by an error. */
static void unwind_to_caller(lua_State *L, Coroutine *coroutine, Lane *lane,
                             const lua_Debug *event) {
  lua_Debug caller;
  const void *caller_frame = lua_getstack(L, 1, &caller) ? caller.i_ci : NULL;
  const Call *call = top_call(coroutine);
  while (call && call->frame != caller_frame) {
    /* Any depth below OWN_CALL and NO_ZONE is that of a real zone. */
    if (lane && call->depth < OWN_CALL) {
      bool returned = call->frame == event->i_ci && event->event != LUA_HOOKCALL;
      record_close(lane, call->depth, returned ? TAG_END : TAG_END_ERROR);
    }
    coroutine->calls.size -= sizeof *call;
    call = top_call(coroutine);
  }
}

/* Returns whether the event is a call that luaperf's own Lua code makes to a C function. */
static bool is_part_of_own_call(lua_State *L, const Call *caller, lua_Debug *event) {
  if (!caller || caller->depth != OWN_CALL) return false;
  lua_getinfo(L, "S", event);
  return event->what[0] == 'C';
}

/* Begins a zone for the function that is being called. Returns the zone's depth, or OWN_CALL. */
static uint64_t begin_zone(lua_State *L, Lane *lane, const Call *caller, lua_Debug *event) {
  if (is_part_of_own_call(L, caller, event)) return OWN_CALL;
  char name[FUNCTION_LABEL_BYTES];
  size_t size = function_label(L, event, name);
  if (size == 0) return OWN_CALL;
  uint64_t depth = lane->stack->depth;
  record_begin(lane, (Text){name, size}, MARK_SCOPED);
  return depth;
}

/* This is the hook. It ends the zones of the calls that are over, and begins one for a new call. */
static void on_call_or_return(lua_State *L, lua_Debug *event) {
  Coroutine *coroutine = trace_coroutine(L);
  if (!coroutine) return;
  trace_follow_hook(L, event, on_call_or_return);
  Lane *lane = trace_is_active() ? trace_lane_for(L, NULL) : NULL;
  unwind_to_caller(L, coroutine, lane, event);
  if (event->event == LUA_HOOKRET) return;
  Call call = {.frame = event->i_ci, .depth = NO_ZONE};
  if (lane) call.depth = begin_zone(L, lane, top_call(coroutine), event);
  buffer_add(&coroutine->calls, &call, sizeof call);
}

int trace_hook_calls(lua_State *L) {
  hook_call_with(L, on_call_or_return, LUA_MASKCALL | LUA_MASKRET, lua_gettop(L) - 1);
  return 0;
}
