/* Adds and removes wrappers around the allocator of a Lua state.
 * allocator.h describes the exported functions. */
#include "bind/vm/allocator.h"

#include <stdlib.h>

AllocatorWrapper *allocator_wrap(lua_State *L, lua_Alloc function, void *user) {
  AllocatorWrapper *wrapper = malloc(sizeof *wrapper);
  if (!wrapper) {
    bind_out_of_memory(L);
    return NULL;
  }
  wrapper->function = function;
  wrapper->user = user;
  wrapper->inner = lua_getallocf(L, &wrapper->inner_data);
  lua_setallocf(L, function, wrapper);
  return wrapper;
}

bool allocator_unwrap(lua_State *L, AllocatorWrapper *wrapper) {
  void *top_data;
  lua_Alloc top = lua_getallocf(L, &top_data);
  if (top != wrapper->function || top_data != wrapper) return false;
  lua_setallocf(L, wrapper->inner, wrapper->inner_data);
  free(wrapper);
  return true;
}

void allocator_abandon(lua_State *L, AllocatorWrapper *wrapper) {
  if (!allocator_unwrap(L, wrapper)) wrapper->user = NULL;
}
