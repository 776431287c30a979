/* Scans the C stack for the catches that lua_resume and lua_pcall leave there. The stack may
 * also hold remains of old ones, so a catch counts only if its coroutine points back at it. */
#include "agent/profile/chain.h"

#include "stack/guard.h"

#define SITE_WORD (LAYOUT_CATCH_JUMP_WORD + NATIVE_JUMP_SITE_WORD)

/* How many words before and after the start of a catch may belong to the same C frame. */
#define WORDS_BEFORE 8
#define WORDS_AFTER 56

static const uintptr_t *words_at(uintptr_t address) {
  return (const uintptr_t *)address; /* NOLINT(performance-no-int-to-ptr) */
}

GUARDED static void add_offset_if_right(CatchShape *shape, const lua_State *running, int offset) {
  bool is_right = words_at(layout_innermost_catch(running))[offset] == (uintptr_t)running;
  if (is_right && shape->offset_count < CHAIN_MAX_OFFSETS) {
    shape->offsets[shape->offset_count++] = offset;
  }
}

GUARDED bool chain_learn_shape(CatchShape *shape, const lua_State *running) {
  uintptr_t site = words_at(layout_innermost_catch(running))[SITE_WORD];
  if (!shape->site) {
    shape->site = site;
    for (int i = 1; i <= WORDS_BEFORE; i++) add_offset_if_right(shape, running, -i);
    for (int i = 0; i < WORDS_AFTER; i++) add_offset_if_right(shape, running, i);
  } else {
    int candidates = shape->offset_count;
    shape->offset_count = 0;
    for (int i = 0; i < candidates; i++) add_offset_if_right(shape, running, shape->offsets[i]);
  }
  return site && site == shape->site && shape->offset_count > 0;
}

typedef struct {
  const lua_State *main;
  const uintptr_t *word;
  const lua_State *coroutine;
} Candidate;

GUARDED static bool read_candidate(void *data) {
  Candidate *candidate = data;
  uintptr_t address = *candidate->word;
  /* Most values that are no object are ruled out here, which is much cheaper than a fault. */
  if (address < UINT16_MAX || address % sizeof(void *) != 0) return false;
  candidate->coroutine = (const lua_State *)words_at(address);
  return layout_is_coroutine(candidate->coroutine, candidate->main);
}

/* Returns the coroutine whose innermost catch this is, or NULL. */
static const lua_State *owner_of(const uintptr_t *catch, const CatchShape *shape,
                                 const lua_State *main) {
  for (int i = 0; i < shape->offset_count; i++) {
    Candidate candidate = {.main = main, .word = catch + shape->offsets[i]};
    if (guard_run_nested(read_candidate, &candidate)) {
      bool points_back = layout_innermost_catch(candidate.coroutine) == (uintptr_t) catch;
      return points_back ? candidate.coroutine : NULL;
    }
  }
  return NULL;
}

GUARDED void chain_find(Chain *chain, const CatchShape *shape, const lua_State *main,
                        Range c_stack) {
  chain->count = 0;
  uintptr_t site = shape->site;
  const uintptr_t *end = words_at(c_stack.high) - SITE_WORD;
  for (const uintptr_t *at = words_at(c_stack.low & -sizeof(uintptr_t)); at < end; at++) {
    if (at[SITE_WORD] != site) continue;
    const lua_State *owner = owner_of(at, shape, main);
    if (owner && chain->count < CHAIN_MAX_COROUTINES) chain->coroutines[chain->count++] = owner;
  }
}

int chain_place(const Chain *chain, const lua_State *coroutine) {
  for (int place = 0; place < chain->count; place++) {
    if (chain->coroutines[place] == coroutine) return place;
  }
  return -1;
}

void chain_add_unprotected(Chain *chain, const lua_State *coroutine) {
  if (chain->count == CHAIN_MAX_COROUTINES || chain_place(chain, coroutine) >= 0) return;
  if (layout_is_active(coroutine)) chain->coroutines[chain->count++] = coroutine;
}
