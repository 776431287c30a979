/* Tells C code whether a coroutine still exists, with no call of the API. Only the module for the
 * ABI of 5.1 has this.
 *
 * There an object cannot keep a coroutine until its own finalizer has run, without keeping it for
 * good. So a coroutine may be freed, and its address given to another, before any finalizer tells.
 * A witness is the one slot of a table with weak values. The collector clears that before it frees
 * the coroutine. */
#ifndef LUAPERF_AGENT_VM_WITNESS_H
#define LUAPERF_AGENT_VM_WITNESS_H

#include <string.h>

#include "agent/bind.h"

typedef struct {
  const char *tag; /* The 32 bits of the slot that hold its type. */
  uint32_t live_tag;
} Witness;

/* Makes a witness of the running coroutine, and pushes its table. The witness may be asked for as
 * long as the caller keeps that table. Raises if tables are not laid out as expected. */
void witness_push(lua_State *L, Witness *witness);

/* Returns whether the coroutine still exists. */
static inline bool witness_holds(const Witness *witness) {
  return memcmp(witness->tag, &witness->live_tag, sizeof witness->live_tag) == 0;
}

#endif
