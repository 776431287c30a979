/* Owns the allocator of a Lua state: no other file calls lua_setallocf.
 *
 * A user that wants to see allocations puts a wrapper of its own around the current allocator.
 * Wrappers nest, with each other and with those of the host, and each costs one call. */
#ifndef LUAPERF_BIND_VM_ALLOCATOR_H
#define LUAPERF_BIND_VM_ALLOCATOR_H

#include "bind/bind.h"

/* A wrapper is allocated apart from its user, because it has to stay for good if one of the host's
 * is still on top of it when the user goes. */
typedef struct {
  void *user; /* NULL once it is abandoned. The function must then only forward. */
  lua_Alloc inner;
  void *inner_data;
} AllocatorWrapper;

/* Makes `function` the state's allocator. It receives the wrapper as its first argument, and must
 * get its result from allocator_forward. Raises when out of memory. */
AllocatorWrapper *allocator_wrap(lua_State *L, lua_Alloc function, void *user);

/* Passes a request on to the allocator that was wrapped. */
static inline void *allocator_forward(const AllocatorWrapper *wrapper, void *block, size_t old_size,
                                      size_t new_size) {
  return wrapper->inner(wrapper->inner_data, block, old_size, new_size);
}

/* Removes and frees the wrapper. Returns false, and changes nothing, if one of the host's is on top
 * of it. */
bool allocator_unwrap(lua_State *L, AllocatorWrapper *wrapper);

/* Removes the wrapper if it can, and otherwise leaves it in place without a user. The module is
 * linked with -z nodelete, so its function can still be called after lua_close unloads it. */
void allocator_abandon(lua_State *L, AllocatorWrapper *wrapper);

#endif
