/* Adds and removes wrappers around the allocator of a Lua state.
 * allocator.h describes the exported functions. */
#include "bind/vm/allocator.h"

#include <stdatomic.h>
#include <stdlib.h>

#define MAX_FUNCTIONS 8

/* The functions that have been used as wrappers. Only their data is an AllocatorWrapper. */
static _Atomic(lua_Alloc) functions[MAX_FUNCTIONS];

static void note_function(lua_Alloc function) {
  for (int i = 0; i < MAX_FUNCTIONS; i++) {
    lua_Alloc found = NULL;
    if (atomic_compare_exchange_strong(&functions[i], &found, function) || found == function)
      return;
  }
}

static bool is_wrapper(lua_Alloc function) {
  for (int i = 0; i < MAX_FUNCTIONS; i++) {
    if (functions[i] == function) return true;
  }
  return false;
}

AllocatorWrapper *allocator_wrap(lua_State *L, lua_Alloc function, void *user) {
  AllocatorWrapper *wrapper = malloc(sizeof *wrapper);
  if (!wrapper) {
    bind_out_of_memory(L);
    return NULL;
  }
  note_function(function);
  wrapper->user = user;
  wrapper->inner = lua_getallocf(L, &wrapper->inner_data);
  lua_setallocf(L, function, wrapper);
  return wrapper;
}

bool allocator_unwrap(lua_State *L, AllocatorWrapper *wrapper) {
  void *data;
  lua_Alloc function = lua_getallocf(L, &data);
  AllocatorWrapper *outer = NULL;
  while (is_wrapper(function) && data != wrapper) {
    outer = data;
    function = outer->inner;
    data = outer->inner_data;
  }
  if (!is_wrapper(function)) return false;
  if (outer) {
    outer->inner = wrapper->inner;
    outer->inner_data = wrapper->inner_data;
  } else {
    lua_setallocf(L, wrapper->inner, wrapper->inner_data);
  }
  free(wrapper);
  return true;
}

void allocator_abandon(lua_State *L, AllocatorWrapper *wrapper) {
  if (!allocator_unwrap(L, wrapper)) wrapper->user = NULL;
}
