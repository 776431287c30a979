/* Owns the allocator of a Lua state: no other file calls lua_setallocf.
 *
 * A user that wants to see allocations puts a wrapper of its own around the current allocator.
 * Wrappers nest, with each other and with those of the host, and each costs one call. */
#ifndef LUAPERF_AGENT_VM_ALLOCATOR_H
#define LUAPERF_AGENT_VM_ALLOCATOR_H

#include <stdatomic.h>

#include "agent/bind.h"

/* A wrapper is never freed, but only used again. It can be called long after its user has gone: one
 * of the host's may still be on top of it, and Lua 5.5 frees a long string through the allocator
 * that was in place when the string was made. */
typedef struct AllocatorWrapper {
  void *user; /* NULL once the user has gone. The function must then only forward. */
  lua_Alloc inner;
  void *inner_data;

  /* These are for allocator.c. */
  const void *state; /* The registry of its Lua state. */
  lua_Alloc function;
  _Atomic bool is_in_use;
  struct AllocatorWrapper *next;
} AllocatorWrapper;

/* Makes `function` the state's allocator. It receives the wrapper as its first argument, and must
 * get its result from allocator_forward. Raises when out of memory. */
AllocatorWrapper *allocator_wrap(lua_State *L, lua_Alloc function, void *user);

/* Passes a request on to the allocator that was wrapped. */
static inline void *allocator_forward(const AllocatorWrapper *wrapper, void *block, size_t old_size,
                                      size_t new_size) {
  return wrapper->inner(wrapper->inner_data, block, old_size, new_size);
}

/* Removes the wrapper. Returns false, and changes nothing, if one of the host's is on top
 * of it. */
bool allocator_unwrap(lua_State *L, AllocatorWrapper *wrapper);

/* Removes the wrapper if it can, and otherwise leaves it in place without a user. The module is
 * linked with -z nodelete, so its function can still be called after lua_close unloads it. */
void allocator_abandon(lua_State *L, AllocatorWrapper *wrapper);

#endif
