/* A hook that makes each call of a Lua function a zone. */
#include <stdio.h>

#include "bind/trace/trace.h"

static Call *top_call(const Coroutine *coroutine) {
  const Buffer *calls = &coroutine->calls;
  return calls->size > 0 ? (Call *)(void *)(calls->bytes + calls->size) - 1 : NULL;
}

/* An error unwinds without return events. So whatever is above the caller has ended, one way or the
 * other. */
static void unwind_to_caller(lua_State *L, Coroutine *coroutine, Lane *lane,
                             const lua_Debug *event) {
  lua_Debug caller;
  const void *frame = lua_getstack(L, 1, &caller) ? caller.i_ci : NULL;
  for (const Call *call; (call = top_call(coroutine)) && call->frame != frame;
       coroutine->calls.size -= sizeof *call) {
    bool returned = call->frame == event->i_ci && event->event != LUA_HOOKCALL;
    if (lane && call->depth != UINT64_MAX)
      record_close(lane, call->depth, returned ? TAG_END : TAG_END_ERROR);
  }
}

static void on_call_or_return(lua_State *L, lua_Debug *event) {
  Coroutine *coroutine = trace_coroutine(L);
  if (!coroutine) return;
  Lane *lane = trace_is_active() ? trace_lane_for(L, NULL) : NULL;
  unwind_to_caller(L, coroutine, lane, event);
  if (event->event == LUA_HOOKRET) return;
  Call call = {event->i_ci, UINT64_MAX};
  if (lane && lua_getinfo(L, "Sn", event) && event->what[0] != 'C') {
    char name[200];
    const char *known = event->name             ? event->name
                        : event->what[0] == 'm' ? "main chunk"
                                                : "function";
    int size =
        snprintf(name, sizeof name, "%.100s (%s:%d)", known, event->short_src, event->linedefined);
    call.depth = lane->stack->depth;
    record_begin(lane, (Text){name, (size_t)size}, MARK_SCOPED);
  }
  buffer_add(&coroutine->calls, &call, sizeof call);
}

/* Calls its first argument with the others, under the hook. Coroutines made meanwhile inherit it.
 */
int trace_hook_calls(lua_State *L) {
  lua_sethook(L, on_call_or_return, LUA_MASKCALL | LUA_MASKRET, 0);
  lua_call(L, lua_gettop(L) - 1, 0);
  lua_sethook(L, NULL, 0, 0);
  return 0;
}
