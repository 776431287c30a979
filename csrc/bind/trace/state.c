/* What the tracer keeps in a Lua state: a record for each coroutine, and the counting of the VM.
 *
 * A lane remembers its last coroutine by address. So a coroutine must not be freed, and its address
 * reused, before the lanes have forgotten it. Its record sees to that: it refers to the coroutine,
 * is itself kept only by the coroutine, and has a finalizer, which runs a cycle before both go. */
#include "bind/trace/trace.h"
#include "bind/vm.h"

#define STATE_TYPE "luaperf.TraceState"
#define COROUTINE_TYPE "luaperf.TraceCoroutine"
#define VM_USED (1U << VM_ALLOCATIONS | 1U << VM_BYTES | 1U << VM_COLLECTIONS)

/* User value 1 is the table of records, with weak keys. */
typedef struct {
  bool closed;
  bool counting;
  int64_t countings; /* how often it began */
} State;

static const char STATE_KEY = 0;

static State *push_state(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &STATE_KEY);
  return lua_touserdata(L, -1);
}

static State *state_of(lua_State *L) {
  State *state = push_state(L);
  lua_pop(L, 1);
  return state;
}

static int state_close(lua_State *L) {
  ((State *)luaL_checkudata(L, 1, STATE_TYPE))->closed = true;
  trace_invalidate();
  return 0;
}

static int coroutine_close(lua_State *L) {
  Coroutine *coroutine = luaL_checkudata(L, 1, COROUTINE_TYPE);
  buffer_free(&coroutine->calls);
  trace_invalidate();
  /* Another finalizer may bring the coroutine back, and it then needs a record that is still armed.
   */
  push_state(L);
  lua_getiuservalue(L, -1, 1);
  lua_getiuservalue(L, 1, 1);
  lua_pushnil(L);
  lua_rawset(L, -3);
  return 0;
}

void trace_state_open(lua_State *L) {
  if (state_of(L)) return;
  bind_class(L, STATE_TYPE, NULL, state_close);
  bind_class(L, COROUTINE_TYPE, NULL, coroutine_close);
  bind_new(L, STATE_TYPE, sizeof(State), 1);
  bind_push_weak_table(L, "k");
  lua_setiuservalue(L, -2, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &STATE_KEY);
}

static int coroutine_new(lua_State *L) {
  static _Atomic uint64_t last_number;
  Coroutine *coroutine = bind_new(L, COROUTINE_TYPE, sizeof *coroutine, 1);
  coroutine->number = lua_pushthread(L) ? 0 : ++last_number;
  lua_setiuservalue(L, -2, 1);
  lua_pushthread(L);
  lua_insert(L, -2);
  lua_rawset(L, 1);
  return 0;
}

Coroutine *trace_coroutine(lua_State *L) {
  int top = lua_gettop(L);
  luaL_checkstack(L, 6, NULL);
  Coroutine *coroutine = NULL;
  while (!coroutine && !push_state(L)->closed) {
    lua_getiuservalue(L, -1, 1);
    lua_pushthread(L);
    if (lua_rawget(L, -2) == LUA_TNIL) {
      lua_pushcfunction(L, coroutine_new);
      lua_pushvalue(L, -3);
      vm_call_unmetered(L, vm_meter(L), 1, 0);
    }
    coroutine = lua_touserdata(L, -1);
    lua_settop(L, top);
  }
  lua_settop(L, top);
  return coroutine;
}

static Stack *stack_in(Coroutine *coroutine, const Lane *lane) {
  int slot = -1;
  for (int i = 0; i < COROUTINE_STACKS; i++) {
    if (coroutine->stamps[i] == lane->stamp) return &coroutine->stacks[i];
    if (coroutine->stacks[i].depth == 0 && (slot < 0 || !coroutine->stamps[i])) slot = i;
  }
  if (slot < 0) slot = (int)(coroutine->evictions++ % COROUTINE_STACKS);
  if (coroutine->stamps[slot]) trace_invalidate(); /* another lane may be pointing at it */
  coroutine->stamps[slot] = lane->stamp;
  coroutine->stacks[slot].track = coroutine->number;
  coroutine->stacks[slot].depth = 0;
  return &coroutine->stacks[slot];
}

static Lane *find_lane(TracerHandle *handle) {
  if (!handle) return trace_lane();
  if (!handle->tracer || !handle->tracer->enabled) return NULL;
  return handle->lane = tracer_lane(handle->tracer, handle->lane);
}

Lane *trace_lane_for(lua_State *L, TracerHandle *handle) {
  Lane *lane = find_lane(handle);
  if (!lane || lane->owner == L) return lane;
  bool needs_vm = lane->tracer->options.read_vm != NULL;
  Coroutine *coroutine = trace_coroutine(L);
  if (!coroutine) return NULL;
  State *state = state_of(L);
  if (needs_vm && !state->counting) {
    vm_acquire(L, vm_meter(L), VM_USED);
    if (state->counting) vm_release(L, vm_meter(L), VM_USED); /* a finalizer came first */
    state->counting = true;
    state->countings++;
  }
  lane = find_lane(handle); /* again, because a finalizer may have changed anything */
  if (lane) record_on(lane, coroutine->number ? stack_in(coroutine, lane) : &lane->own_stack, L);
  return lane;
}

bool trace_read_vm(void *owner, Level *levels) {
  lua_State *L = owner;
  const State *state = state_of(L);
  if (!state->counting) return false;
  VmMeter *meter = vm_meter(L);
  int64_t bytes = vm_total(L, meter, VM_BYTES).value;
  levels[GAUGE_ALLOCATIONS] = (Level){vm_total(L, meter, VM_ALLOCATIONS).value, state->countings};
  levels[GAUGE_BYTES] = (Level){bytes, state->countings};
  levels[GAUGE_COLLECTIONS] = (Level){vm_total(L, meter, VM_COLLECTIONS).value, state->countings};
  levels[GAUGE_FREED] = (Level){vm_freed(meter), state->countings};
  return true;
}

void trace_release_vm(lua_State *L) {
  State *state = state_of(L);
  if (!state->counting || state->closed) return;
  state->counting = false;
  vm_release(L, vm_meter(L), VM_USED);
  trace_invalidate();
}
