/* Counts instructions with a hook, allocations with a wrapper around the allocator, and
 * collections with a finalizer. A `kinds` is a set of VmKind, with one bit for each. A user is a
 * set of counters that needs a kind to be counted. */
#include "agent/vm/meter.h"

#include "agent/vm/allocator.h"
#include "agent/vm/hook.h"

#define METER_TYPE "luaperf.VmMeter"
#define SENTINEL_TYPE "luaperf.VmSentinel"

/* How many nested calls grow_stack prepares for. */
#define PREPARED_CALL_DEPTH 6

#define MAX_WATCHES 64

/* A level is the bytes that were allocated less those that were freed, while they were counted. */
typedef struct {
  int64_t start_level;
  int64_t highest_level; /* Up to the latest restart of any watch. The meter has the rest. */
  bool open;
} Watch;

struct VmMeter {
  int64_t totals[VM_KINDS];
  int users[VM_KINDS];
  int64_t freed_bytes;
  int64_t highest_level; /* Since the latest restart of any watch. */
  Watch watches[MAX_WATCHES];
  int watches_used;    /* No watch at this index or above has ever been opened. */
  int64_t hook_losses; /* How often instructions were found to have gone uncounted. */
  bool paused;
  bool closed;
  bool sentinel_pending;
  AllocatorWrapper *wrapper; /* NULL while the allocator is not wrapped. */
  HookChain hooks;
};

/* The address of this is the meter's key in the registry. */
static const char METER_KEY = 0;

VmMeter *vm_meter(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &METER_KEY);
  VmMeter *meter = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return meter;
}

/* Is the Lua hook. It counts an instruction, and passes every event on to the displaced hook. */
static void count_instruction(lua_State *L, lua_Debug *event) {
  VmMeter *meter = vm_meter(L);
  bool is_instruction = event->event == LUA_HOOKCOUNT;
  if (is_instruction && meter->users[VM_INSTRUCTIONS] == 0) {
    /* The hook was left behind because memory ran out while it was being uninstalled. */
    hook_chain_restore(&meter->hooks, L);
    return;
  }
  if (is_instruction && !meter->paused) meter->totals[VM_INSTRUCTIONS]++;
  hook_chain_forward(&meter->hooks, L, event);
}

static int64_t heap_level(const VmMeter *meter) {
  return meter->totals[VM_BYTES] - meter->freed_bytes;
}

static int64_t larger(int64_t a, int64_t b) {
  return a > b ? a : b;
}

/* Is the allocator's wrapper. A block that grows counts as one allocation, of the added bytes. */
static void *count_allocation(void *data, void *block, size_t old_size, size_t new_size) {
  const AllocatorWrapper *wrapper = data;
  void *result = allocator_forward(wrapper, block, old_size, new_size);
  VmMeter *meter = wrapper->user;
  if (!meter) return result;
  if (!block) old_size = 0; /* For a new block, Lua passes its type as old_size. */
  if (new_size < old_size) {
    meter->freed_bytes += (int64_t)(old_size - new_size);
  } else if (new_size > old_size && result && !meter->paused) {
    meter->totals[VM_ALLOCATIONS]++;
    meter->totals[VM_BYTES] += (int64_t)(new_size - old_size);
    meter->highest_level = larger(meter->highest_level, heap_level(meter));
  }
  return result;
}

/* Calls a C function with one integer, and leaves that out of all counts. In Lua 5.1, pushing the
 * function already allocates. */
static void call_own(lua_State *L, VmMeter *meter, lua_CFunction function, lua_Integer argument) {
  bool was_paused = meter->paused;
  meter->paused = true;
  lua_pushcfunction(L, function);
  meter->paused = was_paused;
  lua_pushinteger(L, argument);
  vm_call_unmetered(L, meter, 1, 0);
}

/* Makes a sentinel, which is an unreachable object that the next collection will finalize. */
static int create_sentinel(lua_State *L) {
  bind_new(L, SENTINEL_TYPE, 0, 0);
  vm_meter(L)->sentinel_pending = true;
  return 0;
}

/* Is the finalizer of a sentinel. It counts one collection, and makes the next sentinel. */
static int count_collection(lua_State *L) {
  VmMeter *meter = vm_meter(L);
  meter->sentinel_pending = false;
  if (meter->users[VM_COLLECTIONS] == 0 || meter->closed) return 0;
  meter->totals[VM_COLLECTIONS]++;
  call_own(L, meter, create_sentinel, 0);
  return 0;
}

void vm_call_unmetered(lua_State *L, VmMeter *meter, int arguments, int results) {
  bool was_paused = meter->paused;
  meter->paused = true;
  int status = lua_pcall(L, arguments, results, 0);
  meter->paused = was_paused;
  if (status != LUA_OK) lua_error(L);
}

/* Lua allocates call frames and stack space on first use. This uses some ahead of time, so that
 * calling the counted function, the hook or the finalizer is not charged for them. */
static int grow_stack(lua_State *L) {
  lua_Integer depth = lua_tointeger(L, 1);
  if (depth > 0) {
    lua_pushcfunction(L, grow_stack);
    lua_pushinteger(L, depth - 1);
    lua_call(L, 1, 0);
  }
  lua_checkstack(L, 4 * LUA_MINSTACK);
  return 0;
}

static bool has_kind(unsigned kinds, VmKind kind) {
  return (kinds >> kind) & 1U;
}

static void add_users(VmMeter *meter, unsigned kinds, int change) {
  for (VmKind kind = 0; kind < VM_KINDS; kind++) {
    if (has_kind(kinds, kind)) meter->users[kind] += change;
  }
}

/* Puts in place what is needed to count the kinds in argument 1. */
static int install(lua_State *L) {
  VmMeter *meter = vm_meter(L);
  unsigned kinds = (unsigned)lua_tointeger(L, 1);
  if (has_kind(kinds, VM_COLLECTIONS) && !meter->sentinel_pending) create_sentinel(L);

  lua_pushcfunction(L, grow_stack);
  lua_pushinteger(L, PREPARED_CALL_DEPTH);
  lua_call(L, 1, 0);

  bool needs_wrapper =
      has_kind(kinds, VM_ALLOCATIONS) || has_kind(kinds, VM_BYTES) || has_kind(kinds, VM_PEAK);
  if (needs_wrapper && !meter->wrapper) meter->wrapper = allocator_wrap(L, count_allocation, meter);
  if (has_kind(kinds, VM_INSTRUCTIONS) && meter->users[VM_INSTRUCTIONS] == 0) {
    hook_chain_install(L, &meter->hooks, count_instruction);
  }
  add_users(meter, kinds, 1);
  return 0;
}

void vm_acquire(lua_State *L, VmMeter *meter, unsigned kinds) {
  if (meter->closed) luaL_error(L, "cannot count in a Lua state that is closing");
  call_own(L, meter, install, kinds);
}

/* Removes the hook, and records a loss if it missed instructions. It may raise. */
static int uninstall_hooks(lua_State *L) {
  VmMeter *meter = vm_meter(L);
  bool saw_everything = hook_chain_uninstall(L, &meter->hooks);
  if (!saw_everything) meter->hook_losses++;
  return 0;
}

void vm_release(lua_State *L, VmMeter *meter, unsigned kinds) {
  add_users(meter, kinds, -1);
  bool needs_wrapper =
      meter->users[VM_ALLOCATIONS] > 0 || meter->users[VM_BYTES] > 0 || meter->users[VM_PEAK] > 0;
  if (meter->wrapper && !needs_wrapper) {
    /* A wrapper that is under another has to stay. The meter keeps it, to use or remove later. */
    bool removed = allocator_unwrap(L, meter->wrapper);
    if (removed) meter->wrapper = NULL;
  }
  if (has_kind(kinds, VM_INSTRUCTIONS) && meter->users[VM_INSTRUCTIONS] == 0) {
    call_own(L, meter, uninstall_hooks, 0);
  }
}

Count vm_total(lua_State *L, VmMeter *meter, VmKind kind) {
  if (kind != VM_INSTRUCTIONS) return (Count){.value = meter->totals[kind]};
  if (meter->users[kind] > 0 && hook_chain_has_gap(&meter->hooks, L)) meter->hook_losses++;
  return (Count){.value = meter->totals[kind], .enabled_ns = meter->hook_losses};
}

int64_t vm_freed(const VmMeter *meter) {
  return meter->freed_bytes;
}

int vm_watch_open(lua_State *L, VmMeter *meter) {
  for (int i = 0; i < MAX_WATCHES; i++) {
    if (meter->watches[i].open) continue;
    meter->watches[i].open = true;
    if (i == meter->watches_used) meter->watches_used++;
    return i;
  }
  return luaL_error(L, "more than %d open counters count lua.peak; close some", MAX_WATCHES);
}

void vm_watch_close(VmMeter *meter, int watch) {
  meter->watches[watch].open = false;
}

/* The allocator keeps only one highest level, so that its cost does not depend on the number of
 * watches. Each watch takes that level over before it is lowered. */
void vm_watch_restart(VmMeter *meter, int watch) {
  for (int i = 0; i < meter->watches_used; i++) {
    Watch *other = &meter->watches[i];
    other->highest_level = larger(other->highest_level, meter->highest_level);
  }
  int64_t level = heap_level(meter);
  meter->highest_level = level;
  meter->watches[watch].start_level = level;
  meter->watches[watch].highest_level = level;
}

int64_t vm_watch_rise(const VmMeter *meter, int watch) {
  const Watch *own = &meter->watches[watch];
  return larger(own->highest_level, meter->highest_level) - own->start_level;
}

/* Is the meter's finalizer, so it runs during lua_close. */
static int meter_close(lua_State *L) {
  VmMeter *meter = luaL_checkudata(L, 1, METER_TYPE);
  meter->closed = true;
  if (meter->wrapper) allocator_abandon(L, meter->wrapper);
  meter->wrapper = NULL;
  hook_chain_free(&meter->hooks);
  return 0;
}

/* core.unmetered(fn, ...) -> the results of fn
 * Calls a function, and leaves what it does out of the lua.* counts. */
static int unmetered(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  vm_call_unmetered(L, vm_meter(L), lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

/* core.pause_meter(is_paused)
 * Leaves all that happens out of the lua.* counts, or ends that. */
static int pause_meter(lua_State *L) {
  vm_meter(L)->paused = lua_toboolean(L, 1);
  return 0;
}

void bind_meter(lua_State *L) {
  /* The module may be loaded twice into one state, which must still have one meter. */
  if (!vm_meter(L)) {
    bind_class(L, METER_TYPE, NULL, meter_close);
    bind_class(L, SENTINEL_TYPE, NULL, count_collection);
    bind_new(L, METER_TYPE, sizeof(VmMeter), 0);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &METER_KEY);
  }
  bind_set_function(L, "unmetered", unmetered);
  bind_set_function(L, "pause_meter", pause_meter);
}
