/* Finds the coroutine that a thread is running, and those that wait for it. Lua keeps no list of
 * them. */
#ifndef LUAPERF_STACK_CHAIN_H
#define LUAPERF_STACK_CHAIN_H

#include "stack/vm.h"

#define CHAIN_HINTS 4

typedef struct {
  Range stack;              /* The part of the C stack that may be in use. */
  bool is_in_use;           /* Whether all of it is. Otherwise the stack pointer is not known. */
  uintptr_t lowest_address; /* No object lies below this. */

  /* Unless they are 0, only the coroutines of this state count, and these two are looked at even if
   * the stack does not point to them. */
  uintptr_t main;
  uintptr_t starter;

  /* Coroutines that were active before. Looking at them first saves most of the search. */
  uintptr_t hints[CHAIN_HINTS];
} ChainSearch;

/* Gives a walk those of its coroutines that are known without a search. Returns how far the C stack
 * must be unwound for the search, or 0 for all of it. */
uintptr_t chain_begin(ChainSearch *search, Vm *vm, Walk *walk);

/* Finds the others, and renews the hints. It recognises the Lua if need be. */
void chain_find(ChainSearch *search, Vm *vm, Walk *walk);

/* Does the work of both on a stack that may end before its range does, once that has been unwound
 * as far as possible. It shortens the range. */
void chain_find_without_end(ChainSearch *search, Vm *vm, Walk *walk);

#endif
