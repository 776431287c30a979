/* Keeps the tracer's data in a Lua state, which is mostly a record for each coroutine.
 *
 * A lane remembers its last coroutine by address. So a coroutine must not be freed, and its address
 * reused, before the lanes have forgotten it. The record ensures that. It is stored in a table with
 * weak keys, under its coroutine, so the two become garbage together. The record's finalizer makes
 * the lanes forget. Lua keeps all that a finalized object refers to until the next GC cycle, and
 * the record refers to the coroutine. So the lanes forget one GC cycle before either is freed.
 *
 * With the ABI of 5.1, such a record would keep its coroutine for good. It has a witness instead
 * (agent/vm/witness.h). */
#include <search.h>

#include "agent/trace/trace.h"
#include "agent/vm/state.h"

#define STATE_TYPE "luaperf.TraceState"
#define COROUTINE_TYPE "luaperf.TraceCoroutine"

/* User value 1 of a coroutine's record is the coroutine, or its witness's table. User value
 * FIRST_HANDLE_VALUE + i is the userdata of handles[i], which is kept alive in that way. */
#define FIRST_HANDLE_VALUE 2

/* The registry has the TraceState under this variable's address. Its user value 1 is `records`, the
 * table with weak keys from each coroutine to its record. */
static const char STATE_KEY = 0;

static TraceState *push_state(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &STATE_KEY);
  return lua_touserdata(L, -1);
}

TraceState *trace_state_of(lua_State *L) {
  TraceState *state = push_state(L);
  lua_pop(L, 1);
  return state;
}

/* This is the TraceState's finalizer, which runs when the Lua state is closed. */
static int state_close(lua_State *L) {
  TraceState *state = luaL_checkudata(L, 1, STATE_TYPE);
  state->closed = true;
  trace_invalidate(); /* Makes the lanes forget this state's coroutines. */
  return 0;
}

/* Compares two pointers to a coroutine. A record starts with one. */
static int compare_addresses(const void *left, const void *right) {
  uintptr_t a = (uintptr_t) * (lua_State *const *)left;
  uintptr_t b = (uintptr_t) * (lua_State *const *)right;
  return (a > b) - (a < b);
}

/* Lets trace_use_known_coroutine find a record, in place of any older one for that address. */
static void list_by_address(Coroutine *coroutine) {
  Coroutine **node = tsearch(coroutine, &coroutine->state->by_address, compare_addresses);
  if (node) *node = coroutine;
}

static void unlist_by_address(const Coroutine *coroutine) {
  void **tree = &coroutine->state->by_address;
  Coroutine *const *node = tfind(coroutine, tree, compare_addresses);
  if (node && *node == coroutine) tdelete(coroutine, tree, compare_addresses);
}

/* This is the finalizer of a coroutine's record. */
static int coroutine_close(lua_State *L) {
  Coroutine *coroutine = luaL_checkudata(L, 1, COROUTINE_TYPE);
  buffer_free(&coroutine->calls);
  for (int i = 0; i < COROUTINE_STACKS; i++) buffer_free(&coroutine->wrapped[i].calls);
  unlist_by_address(coroutine);
  trace_unwatch(L, coroutine);
  trace_invalidate(); /* Makes the lanes forget the coroutine. */
  if (LUA_VERSION_NUM == 501) return 0;
  /* The record leaves the table. Another finalizer may bring the coroutine back, and it then needs
   * a new record, whose finalizer has yet to run. */
  push_state(L);
  lua_getiuservalue(L, -1, 1);
  lua_getiuservalue(L, 1, 1);
  lua_pushnil(L); /* Stack: state, records, coroutine, nil. */
  lua_rawset(L, -3);
  return 0;
}

void trace_state_open(lua_State *L) {
  if (trace_state_of(L)) return;
  trace_find_resume_functions(L);
  bind_class(L, STATE_TYPE, NULL, state_close);
  bind_class(L, COROUTINE_TYPE, NULL, coroutine_close);
  TraceState *state = bind_new(L, STATE_TYPE, sizeof *state, 1);
  state->meter = vm_meter(L);
  bind_push_weak_table(L, "k");
  lua_setiuservalue(L, -2, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &STATE_KEY);
}

/* coroutine_new(records) adds a record of the running coroutine to that table. */
static int coroutine_new(lua_State *L) {
  static _Atomic uint64_t last_number;
  TraceState *state = trace_state_of(L);
  Coroutine *coroutine = bind_new(L, COROUTINE_TYPE, sizeof *coroutine, 1 + COROUTINE_STACKS);
  coroutine->thread = L;
  coroutine->state = state;
  bool is_main = lua_pushthread(L);
  if (!is_main) coroutine->number = ++last_number; /* The main coroutine keeps the number 0. */
#if LUA_VERSION_NUM == 501
  lua_pop(L, 1);
  witness_push(L, &coroutine->witness);
#endif
  lua_setiuservalue(L, -2, 1);
  lua_pushthread(L);
  lua_insert(L, -2); /* Stack: records, coroutine, record. */
  lua_rawset(L, 1);
  if (state_is_luajit()) list_by_address(coroutine);
  return 0;
}

Coroutine *trace_coroutine(lua_State *L) {
  int top = lua_gettop(L);
  luaL_checkstack(L, 6, NULL);
  Coroutine *coroutine = NULL;
  /* After making a record, this looks again, because finalizers may have run meanwhile. */
  while (!coroutine) {
    const TraceState *state = push_state(L);
    if (state->closed) break;
    lua_getiuservalue(L, -1, 1);
    lua_pushthread(L);
    int type = lua_rawget(L, -2); /* Stack: state, records, record or nil. */
    if (type == LUA_TNIL) {
      lua_pushcfunction(L, coroutine_new);
      lua_pushvalue(L, -3);
      vm_call_unmetered(L, vm_meter(L), 1, 0); /* The lua.* counts leave this allocation out. */
    }
    coroutine = lua_touserdata(L, -1);
    lua_settop(L, top);
  }
  lua_settop(L, top);
  return coroutine;
}

/* Pushes the TraceState, its table of records, and the running coroutine's record or nil. Returns
 * that record, or NULL. */
static Coroutine *push_coroutine(lua_State *L) {
  push_state(L);
  lua_getiuservalue(L, -1, 1);
  lua_pushthread(L);
  lua_rawget(L, -2);
  return lua_touserdata(L, -1);
}

Coroutine *trace_find_coroutine(lua_State *L) {
  Coroutine *coroutine = push_coroutine(L);
  lua_pop(L, 3);
  return coroutine;
}

Coroutine **trace_running_coroutines(lua_State *L) {
  TraceState *state = trace_state_of(L);
  return state->closed ? NULL : &state->running;
}

/* Notes which tracer one of the running coroutine's stacks is for, and keeps that tracer's handle
 * alive. The handle must be argument 1. */
static void keep_handle(lua_State *L, int slot, TracerHandle *handle) {
  Coroutine *coroutine = push_coroutine(L);
  if (coroutine) {
    coroutine->handles[slot] = handle;
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, FIRST_HANDLE_VALUE + slot);
  }
  lua_pop(L, 3);
}

/* Returns the index of the stack that the coroutine uses in a lane. A lane's stamp is a unique
 * number that identifies it, and stamps[i] is the stamp of the lane that has stack i, or 0.
 *
 * If the lane has no stack yet, it gets an empty one, by preference one that was never used. If
 * every stack has open zones, one is taken away from another lane, each stack in turn. The zones
 * that were open on it are forgotten, so their ends are never recorded. */
static int claim_stack(Coroutine *coroutine, const Lane *lane) {
  int slot = -1;
  for (int i = 0; i < COROUTINE_STACKS; i++) {
    if (coroutine->stamps[i] == lane->stamp) return i;
    bool is_empty = coroutine->stacks[i].depth == 0;
    if (is_empty && (slot < 0 || !coroutine->stamps[i])) slot = i;
  }
  if (slot < 0) {
    slot = (int)(coroutine->evictions % COROUTINE_STACKS);
    coroutine->evictions++;
  }
  /* The lane that had this stack may still point at it, so make the lanes look their stacks up. */
  if (coroutine->stamps[slot]) trace_invalidate();
  coroutine->stamps[slot] = lane->stamp;
  coroutine->stacks[slot].track = coroutine->number;
  coroutine->stacks[slot].depth = 0;
  coroutine->handles[slot] = NULL;
  return slot;
}

/* Makes the lane's next events belong to a coroutine, and records whether suspension.c will see its
 * next yield. Returns the index of its stack, or -1 for the main coroutine. */
static int use_coroutine(Coroutine *coroutine, Lane *lane) {
  lane->owner_record = coroutine;
  /* The number 0 means the main coroutine, which uses the thread's own stack of zones. */
  if (coroutine->number == 0) {
    record_use_stack(lane, &lane->own_stack, coroutine->thread);
    return -1;
  }
  int slot = claim_stack(coroutine, lane);
  record_use_stack(lane, &coroutine->stacks[slot], coroutine->thread);
  record_switch(lane, coroutine->watch == WATCH_RUNNING ? SWITCH_RESUME : SWITCH_UNSEEN);
  return slot;
}

bool trace_use_known_coroutine(TraceState *state, lua_State *running, Lane *lane) {
  bool must_start_counting = lane->tracer->options.read_vm && !state->counting;
  if (state->closed || must_start_counting) return false;
  Coroutine *const *node = tfind(&running, &state->by_address, compare_addresses);
  if (!node || !trace_coroutine_exists(*node)) return false;
  use_coroutine(*node, lane);
  return true;
}

Lane *trace_find_lane(TracerHandle *handle) {
  if (!handle) return trace_lane();
  if (!handle->tracer || !handle->tracer->enabled) return NULL;
  handle->lane = tracer_lane(handle->tracer, handle->lane);
  return handle->lane;
}

/* Makes the lane's next events belong to the running coroutine. Returns the lane, or NULL if
 * nothing can be recorded. This is never inlined, because every method of a tracer calls
 * trace_lane_for, and would pay for the larger stack frame. */
__attribute__((noinline)) static Lane *change_coroutine(lua_State *L, Lane *lane,
                                                        TracerHandle *handle) {
  bool needs_vm = lane->tracer->options.read_vm != NULL;
  Coroutine *coroutine = trace_coroutine(L);
  if (!coroutine) return NULL;
  if (needs_vm) trace_acquire_vm(L);
  trace_watch(L, coroutine);
  /* The lane is looked up again, because a finalizer may have changed anything. */
  lane = trace_find_lane(handle);
  if (!lane) return NULL;
  int slot = use_coroutine(coroutine, lane);
  if (slot >= 0 && handle && handle != coroutine->handles[slot]) keep_handle(L, slot, handle);
  return lane;
}

/* This is the entry point for a recording call from Lua. It finds the lane with trace_find_lane,
 * and then points that lane at the running coroutine. trace/tracer.h compares the ways to get a
 * lane.
 *
 * Inlining this would lengthen the path of an ordinary zone, which does not call it. */
__attribute__((noinline)) Lane *trace_lane_for(lua_State *L, TracerHandle *handle) {
  Lane *lane = trace_find_lane(handle);
  if (!lane || trace_is_owner(lane, L)) return lane;
  return change_coroutine(L, lane, handle);
}
