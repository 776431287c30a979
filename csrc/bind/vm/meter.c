#include "bind/vm/meter.h"

#include <stdlib.h>

#include "bind/vm/coroutines.h"

#define METER_TYPE "luaperf.VmMeter"
#define SENTINEL_TYPE "luaperf.VmSentinel"
#define USES(kinds, kind) (((kinds) >> (kind)) & 1U)

/* The hook that a coroutine had before ours, which goes on being called. */
typedef struct {
  lua_State *thread;
  lua_Hook hook;
  int mask;
  int count;
  int countdown;
} SavedHook;

/* Our link in the chain of allocators. Not part of the meter, because it must stay for good if
 * someone has put another link on top of it. */
typedef struct {
  lua_Alloc inner;
  void *inner_data;
  VmMeter *meter; /* NULL once it only passes calls on */
} Tap;

struct VmMeter {
  int64_t totals[VM_KINDS];
  int users[VM_KINDS];
  int64_t freed;
  int64_t hook_losses;
  bool paused;
  bool closed;
  bool sentinel_pending;
  Tap *tap;
  Buffer saved;        /* SavedHook, sorted by thread */
  SavedHook inherited; /* what a coroutine made while counting would have started with */
};

static const char METER_KEY = 0;

VmMeter *vm_meter(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &METER_KEY);
  VmMeter *meter = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return meter;
}

/* Instructions */

static int compare_threads(const void *left, const void *right) {
  uintptr_t a = (uintptr_t)((const SavedHook *)left)->thread;
  uintptr_t b = (uintptr_t)((const SavedHook *)right)->thread;
  return (a > b) - (a < b);
}

static SavedHook *saved_hook(VmMeter *meter, lua_State *thread) {
  if (meter->saved.size == 0) return &meter->inherited;
  SavedHook *found = bsearch(&(SavedHook){.thread = thread}, meter->saved.bytes,
                             meter->saved.size / sizeof *found, sizeof *found, compare_threads);
  return found ? found : &meter->inherited;
}

static void count_instruction(lua_State *L, lua_Debug *event) {
  VmMeter *meter = vm_meter(L);
  SavedHook *saved = saved_hook(meter, L);
  if (meter->users[VM_INSTRUCTIONS] == 0) { /* left over because memory ran out in unhook_all */
    lua_sethook(L, saved->hook, saved->mask, saved->count);
    return;
  }
  if (event->event == LUA_HOOKCOUNT) {
    meter->totals[VM_INSTRUCTIONS] += !meter->paused;
    if (!(saved->mask & LUA_MASKCOUNT) || --saved->countdown > 0) return;
    saved->countdown = saved->count;
  }
  if (saved->hook) saved->hook(L, event);
}

static SavedHook current_hook(lua_State *thread) {
  int count = lua_gethookcount(thread);
  return (SavedHook){thread, lua_gethook(thread), lua_gethookmask(thread), count, count};
}

static void hook_thread(lua_State *thread, void *data) {
  VmMeter *meter = data;
  SavedHook saved = current_hook(thread);
  if (saved.hook == count_instruction) return;
  if (saved.hook || meter->inherited.hook) buffer_add(&meter->saved, &saved, sizeof saved);
  if (!meter->saved.failed) lua_sethook(thread, count_instruction, saved.mask | LUA_MASKCOUNT, 1);
}

/* A hook that the counted code set for itself stays, and the count is lost. */
static void unhook_thread(lua_State *thread, void *data) {
  VmMeter *meter = data;
  const SavedHook *saved = saved_hook(meter, thread);
  if (lua_gethook(thread) == count_instruction) {
    lua_sethook(thread, saved->hook, saved->mask, saved->count);
  } else {
    meter->hook_losses++;
  }
}

static void hook_all(lua_State *L, VmMeter *meter) {
  buffer_free(&meter->saved);
  if (lua_gethook(L) != count_instruction) meter->inherited = current_hook(L);
  threads_visit(L, hook_thread, meter);
  if (meter->saved.size > 0) {
    qsort(meter->saved.bytes, meter->saved.size / sizeof(SavedHook), sizeof(SavedHook),
          compare_threads);
  }
}

static void unhook_all(lua_State *L, VmMeter *meter) {
  if (!threads_visit(L, unhook_thread, meter)) meter->hook_losses++;
}

/* Allocations and bytes */

static void *count_allocation(void *data, void *block, size_t old_size, size_t new_size) {
  Tap *tap = data;
  void *result = tap->inner(tap->inner_data, block, old_size, new_size);
  size_t had = block ? old_size : 0; /* for a new block, old_size is a type tag */
  if (result && new_size > had && tap->meter && !tap->meter->paused) {
    tap->meter->totals[VM_ALLOCATIONS]++;
    tap->meter->totals[VM_BYTES] += (int64_t)(new_size - had);
  } else if (new_size < had && tap->meter) {
    tap->meter->freed += (int64_t)(had - new_size);
  }
  return result;
}

static void tap_insert(lua_State *L, VmMeter *meter) {
  Tap *tap = malloc(sizeof *tap);
  if (!tap) {
    luaL_error(L, "not enough memory");
    return;
  }
  tap->inner = lua_getallocf(L, &tap->inner_data);
  tap->meter = meter;
  meter->tap = tap;
  lua_setallocf(L, count_allocation, tap);
}

/* Under another allocator the tap has to stay. The meter keeps it, to use or remove later. */
static void tap_remove(lua_State *L, VmMeter *meter) {
  void *data;
  if (!meter->tap || lua_getallocf(L, &data) != count_allocation || data != meter->tap) return;
  lua_setallocf(L, meter->tap->inner, meter->tap->inner_data);
  free(meter->tap);
  meter->tap = NULL;
}

/* Collections: an unreachable object whose finalizer counts one, and makes the next. */

static int sentinel_create(lua_State *L) {
  bind_new(L, SENTINEL_TYPE, 0, 0);
  vm_meter(L)->sentinel_pending = true;
  return 0;
}

static int sentinel_finalize(lua_State *L) {
  VmMeter *meter = vm_meter(L);
  meter->sentinel_pending = false;
  if (meter->users[VM_COLLECTIONS] == 0 || meter->closed) return 0;
  meter->totals[VM_COLLECTIONS]++;
  lua_pushcfunction(L, sentinel_create);
  vm_call_unmetered(L, meter, 0, 0);
  return 0;
}

/* The meter */

void vm_call_unmetered(lua_State *L, VmMeter *meter, int arguments, int results) {
  bool was_paused = meter->paused;
  meter->paused = true;
  int status = lua_pcall(L, arguments, results, 0);
  meter->paused = was_paused;
  if (status != LUA_OK) lua_error(L);
}

/* Lua allocates call frames and stack on first use. Use some now, so that calling the counted
 * function, the hook or the sentinel is not charged for them. */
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

static int install(lua_State *L) {
  VmMeter *meter = vm_meter(L);
  unsigned kinds = (unsigned)lua_tointeger(L, 1);
  if (USES(kinds, VM_COLLECTIONS) && !meter->sentinel_pending) sentinel_create(L);
  lua_pushcfunction(L, grow_stack);
  lua_pushinteger(L, 6);
  lua_call(L, 1, 0);
  if ((USES(kinds, VM_ALLOCATIONS) || USES(kinds, VM_BYTES)) && !meter->tap) tap_insert(L, meter);
  if (USES(kinds, VM_INSTRUCTIONS) && meter->users[VM_INSTRUCTIONS] == 0) hook_all(L, meter);
  for (int kind = 0; kind < VM_KINDS; kind++) meter->users[kind] += (int)USES(kinds, kind);
  return 0;
}

void vm_acquire(lua_State *L, VmMeter *meter, unsigned kinds) {
  if (meter->closed) luaL_error(L, "cannot count in a Lua state that is closing");
  lua_pushcfunction(L, install);
  lua_pushinteger(L, kinds);
  vm_call_unmetered(L, meter, 1, 0);
}

static int uninstall_hooks(lua_State *L) {
  unhook_all(L, vm_meter(L));
  return 0;
}

void vm_release(lua_State *L, VmMeter *meter, unsigned kinds) {
  for (int kind = 0; kind < VM_KINDS; kind++) meter->users[kind] -= (int)USES(kinds, kind);
  if (meter->users[VM_ALLOCATIONS] + meter->users[VM_BYTES] == 0) tap_remove(L, meter);
  if (USES(kinds, VM_INSTRUCTIONS) && meter->users[VM_INSTRUCTIONS] == 0) {
    lua_pushcfunction(L, uninstall_hooks);
    vm_call_unmetered(L, meter, 0, 0);
  }
}

Count vm_total(lua_State *L, VmMeter *meter, VmKind kind) {
  if (kind != VM_INSTRUCTIONS) return (Count){.value = meter->totals[kind]};
  if (meter->users[kind] > 0 && lua_gethook(L) != count_instruction) meter->hook_losses++;
  return (Count){.value = meter->totals[kind], .enabled_ns = meter->hook_losses};
}

int64_t vm_freed(const VmMeter *meter) {
  return meter->freed;
}

/* Runs at lua_close. The module is linked with -z nodelete, so a tap that stays remains callable.
 */
static int meter_close(lua_State *L) {
  VmMeter *meter = luaL_checkudata(L, 1, METER_TYPE);
  meter->closed = true;
  tap_remove(L, meter);
  if (meter->tap) meter->tap->meter = NULL;
  meter->tap = NULL;
  buffer_free(&meter->saved);
  return 0;
}

static int unmetered(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  vm_call_unmetered(L, vm_meter(L), lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

void bind_vm(lua_State *L) {
  if (!vm_meter(L)) { /* the module may be loaded twice into one state */
    bind_class(L, METER_TYPE, NULL, meter_close);
    bind_class(L, SENTINEL_TYPE, NULL, sentinel_finalize);
    bind_new(L, METER_TYPE, sizeof(VmMeter), 0);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &METER_KEY);
  }
  lua_pushcfunction(L, unmetered);
  lua_setfield(L, -2, "unmetered");
}
