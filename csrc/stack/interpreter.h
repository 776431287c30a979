/* Learns what the C stack says of PUC Lua: which function is its interpreter, where that keeps its
 * counter, which functions call C functions, and which are the collector. It needs no symbol but
 * that of lua_gc.
 *
 * Lua 5.1, 5.4 and 5.5 save their counter only before an instruction that may raise, so the saved
 * one is stale in a loop that calls nothing. The compiler keeps the live one wherever it likes. */
#ifndef LUAPERF_STACK_INTERPRETER_H
#define LUAPERF_STACK_INTERPRETER_H

#include "stack/unwind.h"

/* A counter's places are the registers, these words of the interpreter's frame, and the saved one.
 */
#define INTERPRETER_MAX_WORDS 512
#define INTERPRETER_PLACES (NATIVE_REGISTER_COUNT + INTERPRETER_MAX_WORDS + 1)

#define INTERPRETER_MAX_FUNCTIONS 64

/* Some native functions, by where their code starts. */
typedef struct {
  uintptr_t starts[INTERPRETER_MAX_FUNCTIONS];
  int count;
} FunctionSet;

typedef struct {
  uintptr_t last_counter;
  uint32_t changes;
} CounterPlace;

/* All zeroes has learned nothing. */
typedef struct {
  uintptr_t function; /* Where its code starts. */
  int lead;           /* How many more samples have pointed to it than to others. */
  /* The first list is for samples in the interpreter itself, and the second for those in a callee.
   */
  CounterPlace places[2][INTERPRETER_PLACES];

  FunctionSet callers; /* Those of Lua's functions that have been seen to call a C function. */

  uintptr_t lua_gc;        /* If it is not given, the interpreter's file is searched for it. */
  uintptr_t searched_code; /* The start of the module for which the next one holds. */
  FunctionSet collectors;  /* The functions in which a collection starts. */
} Interpreter;

/* Marks the interpreter's frames. The first `inner_count` frames are inside the innermost catch,
 * and `counters` are those that the innermost Lua function can have. */
void interpreter_mark(Interpreter *interpreter, View *view, NativeStack *stack, int inner_count,
                      Range counters);

/* Gives the counters that are likeliest to be the live one of a frame, and returns how many. There
 * are several only while it has seen too few samples. */
int interpreter_counters(Interpreter *interpreter, View *view, const NativeStack *stack, int place,
                         Range counters, uintptr_t saved, uintptr_t *likeliest, int room);

/* Returns whether the first `inner_count` frames show that Lua is entering or leaving its innermost
 * call, whose record has a C function. That may then be an earlier call's function, or a result. */
bool interpreter_is_between_calls(Interpreter *interpreter, Unwinder *unwinder,
                                  const NativeStack *stack, int inner_count, uintptr_t c_function);

/* Returns how many inner frames are the collector's, of the first `inner_count`. */
int interpreter_collector_frames(Interpreter *interpreter, Unwinder *unwinder,
                                 const NativeStack *stack, int inner_count);

#endif
