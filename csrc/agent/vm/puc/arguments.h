/* Reads the argument of a C function straight from Lua's stack. Asking the API for it takes two
 * calls, which is a fifth of what the tracer adds to a zone. */
#ifndef LUAPERF_AGENT_VM_PUC_ARGUMENTS_H
#define LUAPERF_AGENT_VM_PUC_ARGUMENTS_H

#include <stdatomic.h>

#include "agent/vm/puc/structures.h"

/* It is true once arguments_check has found this Lua's structures to be as expected. */
extern __attribute__((visibility("hidden"))) atomic_bool arguments_are_readable;

/* Compares what would be read with what the API says. It follows no pointer that it has not
 * checked.
 */
void arguments_check(lua_State *L);

/* Returns the first argument's slot, if the running C function has exactly one. */
static inline const LuaSlot *arguments_sole_slot(const lua_State *L) {
  const LuaCoroutine *coroutine = (const LuaCoroutine *)L;
  uintptr_t first = coroutine->innermost->function + sizeof(LuaSlot);
  if (coroutine->top != first + sizeof(LuaSlot)) return NULL;
  return (const LuaSlot *)first; /* NOLINT(performance-no-int-to-ptr) */
}

/* Returns the running C function's argument, if it has just one and that is a short string.
 * Otherwise it returns NULL, and the caller must ask the API. */
static inline const LuaString *arguments_sole_short_string(const lua_State *L) {
  if (!atomic_load_explicit(&arguments_are_readable, memory_order_relaxed)) return NULL;
  const LuaSlot *slot = arguments_sole_slot(L);
  return slot && slot->tag == SLOT_SHORT_STRING ? slot->value : NULL;
}

#endif
