/* Registers and machine code. With the rows of layouts.h, this is all that depends on the
 * processor. */
#ifndef LUAPERF_STACK_NATIVE_H
#define LUAPERF_STACK_NATIVE_H

#include "stack/view.h"

/* Registers have the numbers that unwind tables use. NATIVE_PRESERVED has a bit for each that a
 * call leaves as it was, and NATIVE_RETURN is the column of the return address. */
#if defined(__x86_64__)
#define NATIVE_IS_SUPPORTED 1
#define NATIVE_REGISTER_COUNT 17
#define NATIVE_STACK_POINTER 7
#define NATIVE_FRAME_POINTER 6
#define NATIVE_RETURN 16
#define NATIVE_PERF_REGISTERS 17
#define NATIVE_PRESERVED 0xF048U
#elif defined(__aarch64__)
#define NATIVE_IS_SUPPORTED 1
#define NATIVE_REGISTER_COUNT 32
#define NATIVE_STACK_POINTER 31
#define NATIVE_FRAME_POINTER 29
#define NATIVE_RETURN 30
#define NATIVE_PERF_REGISTERS 33
#define NATIVE_PRESERVED 0x3FF80000U
#else
#define NATIVE_IS_SUPPORTED 0
#define NATIVE_REGISTER_COUNT 2
#define NATIVE_STACK_POINTER 0
#define NATIVE_FRAME_POINTER 0
#define NATIVE_RETURN 1
#define NATIVE_PERF_REGISTERS 1
#define NATIVE_PRESERVED 0U
#endif

/* All zeroes means that none is known. */
typedef struct {
  uintptr_t address; /* That of the next instruction, or 0. */
  uint32_t known;    /* It has a bit for each of `values`. */
  uintptr_t values[NATIVE_REGISTER_COUNT];
} Registers;

static inline bool registers_know(const Registers *registers, unsigned number) {
  return number < NATIVE_REGISTER_COUNT && (registers->known >> number & 1);
}

/* Returns 0 for a register that is not known. */
static inline uintptr_t registers_get(const Registers *registers, unsigned number) {
  return registers_know(registers, number) ? registers->values[number] : 0;
}

static inline void registers_set(Registers *registers, unsigned number, uintptr_t value) {
  registers->values[number] = value;
  registers->known |= 1U << number;
}

/* Gives the registers in the context that a signal handler receives. */
void native_registers_of_context(const void *context, Registers *registers);

/* Gives those that the caller has now. They are good for as long as that has not returned. */
void native_registers_of_caller(Registers *registers);

/* What a perf event is to sample, and the NATIVE_PERF_REGISTERS in such a sample. */
uint64_t native_perf_mask(void);
void native_registers_of_perf(const uint64_t *sampled, Registers *registers);

/* Gives the extent of the calling thread's stack. Returns 0 or an errno. It allocates. */
int native_thread_stack(Range *stack);

/* Changes the context that a signal handler receives, so that the thread calls `function` when the
 * handler returns. The interrupted code is given up, so `function` must not return. Returns false,
 * and changes nothing, if the processor is not known. */
bool native_redirect(void *context, void (*function)(void));

/* Returns a return address without the signature that the processor may have put in it. */
uintptr_t native_plain_address(uintptr_t address);

/* Returns the address that the call before a return address has in its code, or 0 for a call
 * through a pointer. The code is not decoded, so the caller must check that address. */
uintptr_t native_call_target(View *view, uintptr_t return_address);

/* A short jump has 2 bytes, so other bytes often look like one to a function nearby. */
typedef enum {
  REFERENCE_CALL,
  REFERENCE_JUMP,
  REFERENCE_SHORT_JUMP,
  REFERENCE_ADDRESS
} ReferenceKind;

typedef void ReferenceVisit(void *data, ReferenceKind kind, uintptr_t target);

/* Visits what some machine code seems to call, jump to or take the address of. The code is not
 * decoded, so the caller must keep only the targets at which a function starts. */
void native_references(View *view, Range code, ReferenceVisit *visit, void *data);

#endif
