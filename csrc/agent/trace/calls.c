/* Records each call of a function as a zone, for `luaperf trace --calls`. The functions go into a
 * store in the arena, and a zone has the number of one. The tool names them.
 *
 * Here a frame is Lua's record of one call on its stack. Only one thread may use this. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "agent/profile/samples.h"
#include "agent/trace/trace.h"
#include "agent/vm/hook.h"
#include "agent/vm/state.h"

/* These stand for the depth of a call that has no zone: one that began while nothing was being
 * recorded, and one of luaperf's own. */
#define NO_ZONE UINT64_MAX
#define OWN_CALL (UINT64_MAX - 1)

typedef enum { ROLE_UNKNOWN, ROLE_ZONE, ROLE_FRAME, ROLE_OWN } Role;

/* These two are by the number of a function. */
static uint8_t roles[STORE_MAX_FUNCTIONS + 1];
static CallName names[STORE_MAX_FUNCTIONS + 1];

/* It is NULL in a forked child that the arena had no room for. */
static Store *store;

/* Returns the innermost call that has not ended, or NULL. */
static Call *top_call(const Coroutine *coroutine) {
  const Buffer *calls = &coroutine->calls;
  if (calls->size == 0) return NULL;
  Call *end = (void *)(calls->bytes + calls->size);
  return end - 1;
}

/* The frames of an event's function and of its caller. 0 is no frame. */
typedef struct {
  uintptr_t own;
  uintptr_t caller;
} Frames;

#if LUA_VERSION_NUM == 501

/* Lua 5.1 has no event for a tail call. It reports an ordinary call, and then moves the new frame
 * onto that of its caller. So a tail call's zone is inside its caller's, and both end together.
 *
 * The move shows at the next event, whose caller or function is a Lua function that seems to have a
 * call going on. That cannot be one that an error ended, because only C functions catch errors. */
static Frames frames_of(lua_State *L, Coroutine *coroutine, const lua_Debug *event) {
  Frames frames = {(uintptr_t)event->i_ci, (uintptr_t)event->i_ci - 1};
  lua_Debug running = {.i_ci = event->event == LUA_HOOKCALL ? event->i_ci - 1 : event->i_ci};
  Call *call = top_call(coroutine);
  if (!call || running.i_ci == 0 || call->frame != (uintptr_t)running.i_ci + 1) return frames;
  lua_getinfo(L, "f", &running);
  if (!lua_iscfunction(L, -1)) call->frame--;
  lua_pop(L, 1);
  return frames;
}

#else

static uintptr_t frame_at(lua_State *L, int level) {
  lua_Debug frame;
  return lua_getstack(L, level, &frame) ? (uintptr_t)frame.i_ci : 0;
}

/* Before Lua 5.4, a tail call's event comes before it has taken the frame of its caller. */
static Frames frames_of(lua_State *L, Coroutine *coroutine, const lua_Debug *event) {
  (void)coroutine;
  if (LUA_VERSION_NUM < 504 && event->event == LUA_HOOKTAILCALL) {
    return (Frames){frame_at(L, 1), frame_at(L, 2)};
  }
  return (Frames){(uintptr_t)event->i_ci, frame_at(L, 1)};
}

#endif

/* Ends every call above the caller of the event's function. An error unwinds the stack without
 * return events, so any such call has either just returned or was ended by an error. */
static void unwind_to_caller(Coroutine *coroutine, Lane *lane, Frames frames, int event) {
  const Call *call = top_call(coroutine);
  while (call && call->frame != frames.caller) {
    /* Any depth below OWN_CALL and NO_ZONE is that of a real zone. */
    if (lane && call->depth < OWN_CALL) {
      bool returned = call->frame == frames.own && event != LUA_HOOKCALL;
      record_close(lane, call->depth, returned ? TAG_END : TAG_END_ERROR);
    }
    coroutine->calls.size -= sizeof *call;
    call = top_call(coroutine);
  }
}

static bool is_in_luaperf(lua_CFunction function) {
  Dl_info ours;
  Dl_info theirs;
  if (!function || !dladdr(roles, &ours) || !dladdr((void *)function, &theirs)) return false;
  return ours.dli_fbase == theirs.dli_fbase;
}

/* Returns whether the function on top is made by agent/zone_wrappers.lua. Such a one has the
 * source of a stripped function, and has a C function of luaperf as an upvalue. */
static bool is_wrapper(lua_State *L, const lua_Debug *event) {
  if (strcmp(event->source, "=?") != 0) return false;
  bool is_own = false;
  for (int i = 1; !is_own && lua_getupvalue(L, -1, i); i++) {
    is_own = is_in_luaperf(lua_tocfunction(L, -1));
    lua_pop(L, 1);
  }
  return is_own;
}

/* Returns the role of the function on top. The label of a Lua function ends with its place, so that
 * tells whether the tracer's frames are named after it. */
static Role role_of(lua_State *L, const lua_Debug *event, Text frame) {
  if (is_in_luaperf(lua_tocfunction(L, -1)) || is_wrapper(L, event)) return ROLE_OWN;
  /* This is the part of `require` that finds luaperf's modules. */
  if (strstr(event->source, "/luaperf/agent/boot.lua")) return ROLE_OWN;
  const char *slash = strrchr(event->short_src, '/');
  char place[LUA_IDSIZE + 16];
  size_t size = (size_t)snprintf(place, sizeof place, "%s:%d)",
                                 slash ? slash + 1 : event->short_src, event->linedefined);
  if (size >= frame.size || strcmp(frame.bytes + frame.size - size, place) != 0) return ROLE_ZONE;
  return strchr("(/", frame.bytes[frame.size - size - 1]) ? ROLE_FRAME : ROLE_ZONE;
}

/* Begins a zone for the function that is being called. Returns the zone's depth, or OWN_CALL. */
static uint64_t begin_zone(lua_State *L, Lane *lane, const Call *caller, lua_Debug *event) {
  lua_getinfo(L, "f", event);
  bool is_part_of_own_call = caller && caller->depth == OWN_CALL && lua_iscfunction(L, -1);
  Function function = samples_describe(L, -1);
  uint32_t number = store ? store_add_function(store, &function) : 0;
  /* Stripped functions of different chunks can share a number. */
  bool is_stripped = function.name.bytes && strcmp(function.name.bytes, "=?") == 0;
  if (!number || roles[number] == ROLE_UNKNOWN || is_stripped) {
    lua_getinfo(L, "S", event);
    roles[number] = role_of(L, event, lane->tracer->options.frame);
  }
  lua_pop(L, 1);
  if (is_part_of_own_call || roles[number] == ROLE_OWN) return OWN_CALL;
  uint64_t depth = lane->stack->depth;
  /* The ring finds a name by its address, so each function has one of its own. */
  names[number] = (CallName){CALL_MARK, number};
  Text name = {(const char *)&names[number], sizeof(CallName)};
  if (roles[number] == ROLE_FRAME) {
    record_begin_named(lane, name, MARK_SCOPED | MARK_FRAME);
  } else {
    record_begin(lane, name, MARK_SCOPED);
  }
  return depth;
}

/* This is the hook. It ends the zones of the calls that are over, and begins one for a new call. */
static void on_call_or_return(lua_State *L, lua_Debug *event) {
  /* Lua 5.1 follows a return with a further event for each tail call that led to the function. */
  if (LUA_VERSION_NUM == 501 && event->event > LUA_HOOKRET) return;
  Coroutine *coroutine = trace_coroutine(L);
  if (!coroutine) return;
  trace_follow_hook(L, event, on_call_or_return);
  Lane *lane = trace_is_active() ? trace_lane_for(L, NULL) : NULL;
  Frames frames = frames_of(L, coroutine, event);
  unwind_to_caller(coroutine, lane, frames, event->event);
  if (event->event == LUA_HOOKRET) return;
  Call call = {.frame = frames.own, .depth = NO_ZONE};
  if (lane) call.depth = begin_zone(L, lane, top_call(coroutine), event);
  buffer_add(&coroutine->calls, &call, sizeof call);
}

/* A forked child calls this again, so that it leaves the parent's store alone. */
static void open_store(void) {
  if (store) memset(roles, ROLE_UNKNOWN, sizeof roles);
  store = store_open_shared();
}

/* tracing.key_of(fn) -> key or nil, whether it is C */
static int key_of(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  return store ? samples_push_key(L, 1, samples_key_of(L, 1, store)) : 0;
}

/* tracing.prepare_calls() -> the hook that records calls, for core.watch_script */
static int prepare_calls(lua_State *L) {
  if (state_is_luajit()) {
    lua_pushliteral(L,
                    "--calls does not work on LuaJIT, whose compiled code reports no calls; use "
                    "trace.instrument or `luaperf profile`");
    return lua_error(L);
  }
  open_store();
  if (!store || pthread_atfork(NULL, NULL, open_store) != 0) return bind_out_of_memory(L);
  static const lua_Hook hook = on_call_or_return;
  lua_pushlightuserdata(L, (void *)&hook);
  return 1;
}

void trace_add_calls(lua_State *L) {
  bind_set_function(L, "prepare_calls", prepare_calls);
  bind_set_function(L, "key_of", key_of);
}
