/* Checks that this build of Lua can be read from a signal handler, and learns where its code is. */
#ifndef LUAPERF_AGENT_PROFILE_PROOF_H
#define LUAPERF_AGENT_PROFILE_PROOF_H

#include "agent/profile/chain.h"

#define PROOF_MAX_COLLECTORS 16

typedef struct {
  bool holds; /* If it does not, the other fields mean nothing. */
  CatchShape shape;
  uintptr_t interpreter;                      /* The C function that runs Lua's instructions. */
  uintptr_t collectors[PROOF_MAX_COLLECTORS]; /* The C functions in which a collection starts. */
  int collector_count;
} Proof;

/* Gives the proof, which is worked out once for the process. Returns false if memory ran out. The
 * guard must have been acquired. */
bool proof_get(Proof *proof);

/* Returns whether a C function is one of the `collectors`. */
bool proof_is_collector(const Proof *proof, uintptr_t function);

#endif
