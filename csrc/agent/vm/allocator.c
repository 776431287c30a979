/* Adds and removes wrappers around the allocator of a Lua state. */
#include "agent/vm/allocator.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Every wrapper that was ever made, in any Lua state. It only grows, at its head. */
static _Atomic(AllocatorWrapper *) all_wrappers;

static bool is_wrapper(const void *data) {
  for (const AllocatorWrapper *each = all_wrappers; each; each = each->next) {
    if (each == data) return true;
  }
  return false;
}

/* Returns a wrapper of a state and a function that is not in use, or NULL when out of memory. A
 * state that has the address of a closed one takes over its wrappers. */
static AllocatorWrapper *spare_wrapper(const void *state, lua_Alloc function) {
  for (AllocatorWrapper *each = all_wrappers; each; each = each->next) {
    if (each->state == state && each->function == function && !each->is_in_use) return each;
  }
  AllocatorWrapper *wrapper = malloc(sizeof *wrapper);
  if (!wrapper) return NULL;
  *wrapper = (AllocatorWrapper){.state = state, .function = function, .next = all_wrappers};
  while (!atomic_compare_exchange_weak(&all_wrappers, &wrapper->next, wrapper)) continue;
  return wrapper;
}

AllocatorWrapper *allocator_wrap(lua_State *L, lua_Alloc function, void *user) {
  AllocatorWrapper *wrapper = spare_wrapper(lua_topointer(L, LUA_REGISTRYINDEX), function);
  if (!wrapper) {
    bind_out_of_memory(L);
    return NULL;
  }
  wrapper->is_in_use = true;
  wrapper->user = user;
  wrapper->inner = lua_getallocf(L, &wrapper->inner_data);
  lua_setallocf(L, function, wrapper);
  return wrapper;
}

bool allocator_unwrap(lua_State *L, AllocatorWrapper *wrapper) {
  void *data;
  lua_getallocf(L, &data);
  AllocatorWrapper *outer = NULL;
  while (data != wrapper && is_wrapper(data)) {
    outer = data;
    data = outer->inner_data;
  }
  if (data != wrapper) return false;
  if (outer) {
    outer->inner = wrapper->inner;
    outer->inner_data = wrapper->inner_data;
  } else {
    lua_setallocf(L, wrapper->inner, wrapper->inner_data);
  }
  wrapper->user = NULL;
  wrapper->is_in_use = false;
  return true;
}

void allocator_abandon(lua_State *L, AllocatorWrapper *wrapper) {
  if (!allocator_unwrap(L, wrapper)) wrapper->user = NULL;
}
