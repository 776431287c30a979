/* Records when a coroutine with open zones is suspended, and when it is resumed.
 *
 * Lua has no event for either, and a hook on every call would slow the code that is measured. So
 * this only ever puts a hook on a coroutine that is not running, and that hook fires once:
 *
 *   while a coroutine runs, its resumer has the hook, which fires when `resume` returns;
 *   while it is suspended, it has the hook itself, which fires when `yield` returns.
 *
 * A hook that is already there is never replaced. The trace then says that yields went unseen, as
 * it does if C code resumed the coroutine, because the resumer is then not known. On LuaJIT they
 * always go unseen, because all its coroutines share one hook, and that keeps code from compiling.
 *
 * A coroutine's resumer is the coroutine that resumed it, and a switch is a yield or a resume. */
#include "agent/trace/trace.h"
#include "agent/vm/hook.h"
#include "agent/vm/puc/coroutines.h"
#include "agent/vm/standard.h"
#include "agent/vm/state.h"

/* Lua cannot nest more coroutines than this. */
#define MAX_NESTING 200

/* These are the fields of Resumers. Each Lua state stores the same. */
static _Atomic lua_CFunction resume_function;
static _Atomic lua_CFunction close_function;
static _Atomic lua_CFunction wrapped_function;

/* The hook that calls trace_follow_hook at every call and return, or NULL if there is none. */
static _Atomic lua_Hook following_hook;

static void on_switch(lua_State *L, lua_Debug *event);

void trace_find_resume_functions(lua_State *L) {
  if (wrapped_function || state_is_luajit()) return;
  Resumers resumers = standard_resumers(L);
  resume_function = resumers.resume;
  close_function = resumers.close;
  wrapped_function = resumers.wrapped;
}

/* Returns the coroutine that `thread` is running through the coroutine library, or NULL. */
static lua_State *resumed_by(lua_State *thread) {
  lua_Debug innermost;
  if (!lua_getstack(thread, 0, &innermost) || !lua_checkstack(thread, 1)) return NULL;
  lua_getinfo(thread, "f", &innermost);
  lua_CFunction function = lua_tocfunction(thread, -1);
  lua_pop(thread, 1);
  if (!function) return NULL;
  if (function == wrapped_function) return lua_tothread(thread, lua_upvalueindex(1));
  if (function == resume_function || function == close_function) return lua_tothread(thread, 1);
  return NULL;
}

/* Returns the coroutine that resumed L, by following the chain of resumes from the main coroutine.
 * Returns NULL if the chain ends before L, as it does where C code resumed a coroutine. */
static lua_State *find_resumer(lua_State *L) {
  lua_State *resumer = state_main(L);
  for (int depth = 0; resumer && depth < MAX_NESTING; depth++) {
    lua_State *resumed = resumed_by(resumer);
    if (resumed == L) return resumer;
    resumer = resumed;
  }
  return NULL;
}

/* Arranges to hear when `thread` next runs. Returns false if it has a hook of the host's. */
static bool listen_to(lua_State *thread) {
  lua_Hook hook = lua_gethook(thread);
  if (hook) return hook == on_switch || hook == following_hook;
  hook_interrupt(thread, on_switch);
  return true;
}

/* Records a switch in each tracer in which the coroutine has open zones, and returns whether there
 * was such a tracer. It also makes the coroutine's next event go through trace_lane_for. */
static bool record_in_tracers(Coroutine *coroutine, Switch kind) {
  bool has_open_zones = false;
  for (int i = 0; i < COROUTINE_STACKS; i++) {
    if (!coroutine->stamps[i]) continue;
    Lane *lane = trace_find_lane(coroutine->handles[i]);
    /* With another stamp, the stack is another thread's, or is out of date. */
    if (!lane || lane->stamp != coroutine->stamps[i]) continue;
    if (coroutine->stacks[i].depth > 0) {
      record_use_stack(lane, &coroutine->stacks[i], coroutine->thread);
      record_switch(lane, kind);
      has_open_zones = true;
    }
    if (lane->owner == coroutine->thread) lane->owner = NULL;
  }
  return has_open_zones;
}

static bool has_stopped(const Coroutine *coroutine) {
  return !trace_coroutine_exists(coroutine) || !coroutine_is_active(coroutine->thread);
}

/* Records the watched coroutines that have yielded or ended. `just_stopped` is the one that is
 * known to have done so this moment, or NULL. Any other was missed, for example because a finalizer
 * resumed it, and Lua calls no hook in a finalizer. */
static void record_stops(Coroutine **running, const lua_State *just_stopped) {
  while (*running && has_stopped(*running)) {
    Coroutine *coroutine = *running;
    *running = coroutine->next_running;
    coroutine->watch = WATCH_NONE;
    if (!trace_coroutine_exists(coroutine)) {
      record_in_tracers(coroutine, SWITCH_UNSEEN);
      continue;
    }
    int status = lua_status(coroutine->thread);
    bool was_missed = status == LUA_YIELD && coroutine->thread != just_stopped;
    if (was_missed) record_in_tracers(coroutine, SWITCH_UNSEEN);
    bool has_open_zones = record_in_tracers(coroutine, SWITCH_SUSPEND);
    /* LUA_OK means that the coroutine returned, and never runs again. One that yielded may, and so
     * may one that an error ended, which runs once more if it is closed. */
    if (!has_open_zones || status == LUA_OK) continue;
    coroutine->watch = WATCH_SUSPENDED;
    listen_to(coroutine->thread); /* If this fails, trace_watch notices at the next event. */
  }
}

/* Arranges to hear of the running coroutine's next yield. Returns false if that is not possible. */
static bool watch_running(Coroutine **running, Coroutine *coroutine) {
  lua_State *resumer = find_resumer(coroutine->thread);
  if (!resumer || !listen_to(resumer)) return false;
  coroutine->watch = WATCH_RUNNING;
  coroutine->next_running = *running;
  *running = coroutine;
  return true;
}

/* Records whatever switch has led to a hook's event. */
static void record_switches(lua_State *L, const lua_Debug *event) {
  Coroutine **running = trace_running_coroutines(L);
  if (!running) return;
  if (*running && has_stopped(*running)) {
    record_stops(running, event->event == LUA_HOOKRET ? resumed_by(L) : NULL);
  }

  Coroutine *coroutine = trace_find_coroutine(L);
  if (!coroutine || coroutine->watch != WATCH_SUSPENDED) return;
  coroutine->watch = WATCH_NONE;
  bool has_open_zones = record_in_tracers(coroutine, SWITCH_RESUME);
  if (!has_open_zones) return;
  bool is_watched = watch_running(running, coroutine);
  if (!is_watched) record_in_tracers(coroutine, SWITCH_UNSEEN);
}

/* This is the hook that fires once, when a coroutine runs again. */
static void on_switch(lua_State *L, lua_Debug *event) {
  /* A HookChain (agent/vm/hook.h) may have been put in front of this hook, and the chain must
   * stay. */
  if (lua_gethook(L) == on_switch) hook_clear(L);
  record_switches(L, event);
}

void trace_follow_hook(lua_State *L, const lua_Debug *event, lua_Hook hook) {
  atomic_store_explicit(&following_hook, hook, memory_order_relaxed);
  record_switches(L, event);
}

bool trace_is_followed(lua_State *L) {
  lua_Hook hook = following_hook;
  return hook && lua_gethook(L) == hook;
}

void trace_watch(lua_State *L, Coroutine *coroutine) {
  Coroutine **running = trace_running_coroutines(L);
  if (!running || state_is_luajit()) return;
  record_stops(running, NULL);
  /* The number 0 means the main coroutine, which cannot yield. */
  if (coroutine->number == 0 || coroutine->watch == WATCH_RUNNING) return;
  if (coroutine->watch == WATCH_SUSPENDED) record_in_tracers(coroutine, SWITCH_UNSEEN);
  coroutine->watch = WATCH_NONE;
  watch_running(running, coroutine);
}

void trace_unwatch(lua_State *L, const Coroutine *coroutine) {
  Coroutine **link = trace_running_coroutines(L);
  if (!link || coroutine->watch != WATCH_RUNNING) return;
  while (*link && *link != coroutine) link = &(*link)->next_running;
  if (*link) *link = coroutine->next_running;
}
