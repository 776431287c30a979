/* Reads the argument of a C function straight from Lua's stack. Asking the API for it takes two
 * calls, which is a fifth of what the tracer adds to a zone. Before Lua 5.4, nothing is read. */
#ifndef LUAPERF_AGENT_VM_PUC_ARGUMENTS_H
#define LUAPERF_AGENT_VM_PUC_ARGUMENTS_H

#include <stdatomic.h>

#include "agent/bind.h"
#include "base/text.h"

#if LUA_VERSION_NUM >= 504

#include "agent/vm/puc/own_layout.h"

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

/* Sets `text` to that argument. Returns false if the caller must ask the API. */
static inline bool arguments_read_sole_short_string(const lua_State *L, Text *text) {
  if (!atomic_load_explicit(&arguments_are_readable, memory_order_relaxed)) return false;
  const char *string = arguments_sole_object(L);
  if (string) *text = arguments_text_of(string);
  return string != NULL;
}

#else

#define arguments_read_sole_short_string(L, text) false

#endif

#endif
