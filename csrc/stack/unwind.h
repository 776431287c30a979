/* Unwinds a C stack by the tables in .eh_frame, which a stripped program has too. It takes no lock
 * and calls no malloc, so it is safe in a signal handler. */
#ifndef LUAPERF_STACK_UNWIND_H
#define LUAPERF_STACK_UNWIND_H

#include "stack/maps.h"
#include "stack/native.h"

/* One call on the C stack. */
typedef struct {
  Registers registers; /* As they are in this call. Only the innermost knows them all. */
  Range stack;         /* Its part of the stack. That is empty if its caller could not be found. */
  Range function;      /* Its function's code. That is empty without an unwind table. */
  const Module *module;
  bool is_interpreter; /* Whether it runs Lua's instructions. A walker sets this. */
} NativeFrame;

#define UNWIND_MAX_FRAMES 256
#define UNWIND_MAX_SAVED 13
#define UNWIND_CACHE_SIZE 2048

typedef struct {
  NativeFrame frames[UNWIND_MAX_FRAMES]; /* The innermost is first. */
  int count;
  uintptr_t limit; /* Unless it is 0, the unwinding ends with the frame that has this address. */
  bool is_whole;   /* Whether the last is the outermost. */
} NativeStack;

/* How to get from one address in a function to its caller. The CFA is the stack pointer that the
 * caller had before the call. */
typedef struct {
  uintptr_t address;
  Range function;
  uintptr_t cfa_expression; /* If it is not 0, it gives the CFA in place of the next two. */
  int32_t cfa_offset;
  uint8_t cfa_register;
  bool is_usable;
  bool is_outermost;
  uint8_t saved_count;
  uint32_t lost;                           /* A bit for each register that cannot be restored. */
  uint8_t saved[UNWIND_MAX_SAVED];         /* The registers that are on the stack. */
  int32_t saved_offsets[UNWIND_MAX_SAVED]; /* Where they are, from the CFA. */
} UnwindRule;

/* All zeroes with `maps` is ready for use. */
typedef struct {
  Maps *maps;
  uint64_t version; /* That of the maps for which the rules hold. */
  UnwindRule rules[UNWIND_CACHE_SIZE];
} Unwinder;

/* Adds the frames from some registers outwards. `is_call` says that their address is where a call
 * returns to. In an own view it may fault, and the frames so far are then good. */
void unwind(Unwinder *unwinder, View *view, Registers registers, bool is_call, NativeStack *stack);

/* Visits the functions of the same module that a function calls, jumps to or takes the address of.
 */
void unwind_references(Unwinder *unwinder, uintptr_t function, ReferenceVisit *visit, void *data);

#endif
