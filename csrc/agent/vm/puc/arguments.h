/* Reads the argument of a C function straight from Lua's stack. Asking the API for it takes two
 * calls, which is a fifth of what the tracer adds to a zone. */
#ifndef LUAPERF_AGENT_VM_PUC_ARGUMENTS_H
#define LUAPERF_AGENT_VM_PUC_ARGUMENTS_H

#include <stdatomic.h>

#include "agent/vm/puc/own_layout.h"
#include "base/text.h"

/* It is true once arguments_check has found this Lua's structures to be as expected. */
extern __attribute__((visibility("hidden"))) atomic_bool arguments_are_readable;

/* Compares what would be read with what the API says. It follows no pointer that it has not
 * checked.
 */
void arguments_check(lua_State *L);

static inline const char *arguments_pointer_at(const void *object, int offset) {
  const char *pointer;
  memcpy(&pointer, (const char *)object + offset, sizeof pointer);
  return pointer;
}

/* Returns the running C function's argument, if it has just one and that is a short string. */
static inline const char *arguments_sole_object(const lua_State *L) {
  const char *call = arguments_pointer_at(L, OWN_LAYOUT.coroutine.call);
  const char *slot = arguments_pointer_at(call, OWN_LAYOUT.call.function) + PUC_VALUE_BYTES;
  if (arguments_pointer_at(L, OWN_LAYOUT.coroutine.top) != slot + PUC_VALUE_BYTES) return NULL;
  return slot[PUC_TAG] == (PUC_COLLECTABLE | PUC_SHORT_STRING) ? arguments_pointer_at(slot, 0)
                                                               : NULL;
}

static inline Text arguments_text_of(const char *string) {
  return (Text){string + OWN_LAYOUT.string.bytes, (uint8_t)string[OWN_LAYOUT.string.short_size]};
}

/* Returns that argument for arguments_text_of, or NULL if the caller must ask the API. */
static inline const char *arguments_sole_short_string(const lua_State *L) {
  if (!atomic_load_explicit(&arguments_are_readable, memory_order_relaxed)) return NULL;
  return arguments_sole_object(L);
}

#endif
