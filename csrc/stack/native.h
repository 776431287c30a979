/* Looks at the C stack of the calling thread, and at a signal's context. This is all that depends
 * on the processor. */
#ifndef LUAPERF_STACK_NATIVE_H
#define LUAPERF_STACK_NATIVE_H

#include <stdbool.h>
#include <stdint.h>
#include <unwind.h>

/* The word of a jmp_buf that holds where setjmp was called, and whether the processor is known. */
#if defined(__x86_64__)
#define NATIVE_IS_SUPPORTED 1
#define NATIVE_JUMP_SITE_WORD 7
#elif defined(__aarch64__)
#define NATIVE_IS_SUPPORTED 1
#define NATIVE_JUMP_SITE_WORD 11
#else
#define NATIVE_IS_SUPPORTED 0
#define NATIVE_JUMP_SITE_WORD 0
#endif

/* The addresses from `low` up to `high`, which is not one of them. */
typedef struct {
  uintptr_t low;
  uintptr_t high;
} Range;

static inline bool range_has(Range range, uintptr_t address) {
  return address >= range.low && address < range.high;
}

/* Gives the extent of the calling thread's stack. Returns 0 or an errno. It allocates. */
int native_thread_stack(Range *stack);

/* Returns the stack pointer in the context that a signal handler receives. */
uintptr_t native_stack_pointer(const void *context);

/* Changes the context that a signal handler receives, so that the thread calls `function` when the
 * handler returns. The interrupted code is given up, so `function` must not return. Returns false,
 * and changes nothing, if the processor is not known. */
bool native_redirect(void *context, void (*function)(void));

/* One call on the C stack. */
typedef struct {
  uintptr_t function; /* Where the code of its function starts. */
  uintptr_t stack_pointer;
  struct _Unwind_Context *context;
} NativeFrame;

/* Visits the calls from the innermost outwards, until `visit` returns false. In a signal handler,
 * it goes on into the interrupted code. It may fault, and its first use must not be in a handler.
 */
void native_walk(bool (*visit)(const NativeFrame *frame, void *data), void *data);

/* Returns whether a signal handler may call native_walk. The unwinder takes the lock of musl's
 * loader, which the interrupted code holds if it is in dlopen. musl has no unwind tables, so a walk
 * from anywhere in its code would find nothing anyway. */
bool native_may_walk(const void *context);

/* Returns a value in `range` that a frame has in a register which calls preserve, or 0. */
uintptr_t native_register_in(const NativeFrame *frame, Range range);

#endif
