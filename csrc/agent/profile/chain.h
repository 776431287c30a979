/* Finds the coroutine that is running, and those that wait for it. Lua keeps no list of them. */
#ifndef LUAPERF_AGENT_PROFILE_CHAIN_H
#define LUAPERF_AGENT_PROFILE_CHAIN_H

#include "agent/profile/layout.h"

/* Lua lets coroutines nest about 200 deep. */
#define CHAIN_MAX_COROUTINES 256
#define CHAIN_MAX_OFFSETS 8

/* A catch is recognised by this many bytes at its start. */
#define CHAIN_CATCH_BYTES ((LAYOUT_CATCH_JUMP_WORD + NATIVE_JUMP_SITE_WORD + 1) * sizeof(uintptr_t))

/* How to recognise a catch (see layout.h) on the C stack in this build of Lua. */
typedef struct {
  uintptr_t site; /* What its jmp_buf holds for the one place where Lua calls setjmp. */
  int offsets[CHAIN_MAX_OFFSETS]; /* How many words from it the compiler keeps its coroutine. */
  int offset_count;
} CatchShape;

typedef struct {
  const lua_State *coroutines[CHAIN_MAX_COROUTINES]; /* The running one is first. */
  int count;
} Chain;

/* Learns the shape from the innermost catch of the running coroutine. The first call, on all
 * zeroes, finds candidates, and later ones drop those that do not hold. Returns whether any are
 * left. It may fault. */
bool chain_learn_shape(CatchShape *shape, const lua_State *running);

/* Finds the coroutines of the state of `main` that have a catch in `c_stack`, which must be the
 * part of a C stack that is in use. It is only for use inside guard_run. */
void chain_find(Chain *chain, const CatchShape *shape, const lua_State *main, Range c_stack);

/* Returns the place of a coroutine in the chain, or -1. */
int chain_place(const Chain *chain, const lua_State *coroutine);

/* Adds a coroutine at the outer end, if it is active and was not found. It has no catch if the host
 * calls it without protection. */
void chain_add_unprotected(Chain *chain, const lua_State *coroutine);

#endif
