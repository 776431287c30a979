/* Tells which coroutine LuaJIT is running, to C code that compiled Lua calls. Such code is not
 * given a lua_State, and may not use the API. Only the module for the ABI of 5.1 has this. */
#ifndef LUAPERF_AGENT_VM_LUAJIT_RUNNING_H
#define LUAPERF_AGENT_VM_LUAJIT_RUNNING_H

#include <string.h>

#include "agent/bind.h"

/* The field `cur_L` of a state's global_State. */
typedef struct {
  const char *address;
  uintptr_t mask; /* It keeps the bits of a reference, which has only 32 without GC64. */
} RunningField;

/* Returns whether this LuaJIT's references have 64 bits. It allocates, so it can raise. */
bool running_has_gc64(lua_State *L);

/* Finds the field, whose offset differs between builds. Returns false if it could not. It
 * allocates, so it can raise. */
bool running_find(lua_State *L, RunningField *field);

static inline lua_State *running_coroutine(const RunningField *field) {
  uintptr_t word;
  memcpy(&word, field->address, sizeof word);
  return (lua_State *)(word & field->mask); /* NOLINT(performance-no-int-to-ptr) */
}

/* Returns whether compiled code is running, or has called what is. The next field, `jit_base`, is
 * set for that long. */
static inline bool running_is_in_trace(const RunningField *field) {
  size_t size = field->mask == UINT32_MAX ? sizeof(uint32_t) : sizeof(uintptr_t);
  return running_coroutine(&(RunningField){field->address + size, field->mask}) != NULL;
}

#endif
