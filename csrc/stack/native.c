/* Reads and changes a signal's context, and unwinds the C stack with the compiler's own
 * unwinder. */
#include "stack/native.h"

#include <link.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <ucontext.h>

/* The registers that a call preserves, by their numbers in DWARF. */
#if defined(__x86_64__)
static const int PRESERVED[] = {3, 6, 12, 13, 14, 15};
#else
static const int PRESERVED[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#endif

int native_thread_stack(Range *stack) {
  pthread_attr_t attributes;
  int error = pthread_getattr_np(pthread_self(), &attributes);
  if (error) return error;
  void *low = NULL;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  *stack = (Range){(uintptr_t)low, (uintptr_t)low + size};
  return 0;
}

uintptr_t native_stack_pointer(const void *context) {
  const ucontext_t *interrupted = context;
#if defined(__x86_64__)
  return (uintptr_t)interrupted->uc_mcontext.gregs[REG_RSP];
#elif defined(__aarch64__)
  return (uintptr_t)interrupted->uc_mcontext.sp;
#else
  return (uintptr_t)interrupted;
#endif
}

bool native_redirect(void *context, void (*function)(void)) {
  mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
  /* A function starts with a return address on a stack that was aligned to 16 bytes. */
  greg_t aligned = registers->gregs[REG_RSP] & ~(greg_t)15;
  registers->gregs[REG_RSP] = aligned - (greg_t)sizeof(void *);
  registers->gregs[REG_RIP] = (greg_t)function;
#elif defined(__aarch64__)
  registers->pc = (uintptr_t)function;
#else
  (void)registers;
  (void)function;
#endif
  return NATIVE_IS_SUPPORTED;
}

typedef struct {
  bool (*visit)(const NativeFrame *frame, void *data);
  void *data;
} Walk;

static _Unwind_Reason_Code visit_context(struct _Unwind_Context *context, void *data) {
  const Walk *walk = data;
  NativeFrame frame = {
      .function = _Unwind_GetRegionStart(context),
      .stack_pointer = _Unwind_GetCFA(context),
      .context = context,
  };
  return walk->visit(&frame, walk->data) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void native_walk(bool (*visit)(const NativeFrame *frame, void *data), void *data) {
  Walk walk = {visit, data};
  _Unwind_Backtrace(visit_context, &walk);
}

bool native_may_walk(const void *context) {
#if defined(__GLIBC__) || !NATIVE_IS_SUPPORTED
  (void)context;
#else
  const mcontext_t *registers = &((const ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
  uintptr_t counter = (uintptr_t)registers->gregs[REG_RIP];
#else
  uintptr_t counter = registers->pc;
#endif
  /* In musl, the loader and the C library are one file. */
  uintptr_t base = getauxval(AT_BASE);
  const ElfW(Ehdr) *file = (const void *)base;
  for (int i = 0; file && i < file->e_phnum; i++) {
    const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(base + file->e_phoff) + i;
    if (segment->p_type == PT_LOAD && counter - base - segment->p_vaddr < segment->p_memsz)
      return false;
  }
#endif
  return true;
}

uintptr_t native_register_in(const NativeFrame *frame, Range range) {
  for (size_t i = 0; i < sizeof PRESERVED / sizeof *PRESERVED; i++) {
    uintptr_t value = _Unwind_GetGR(frame->context, PRESERVED[i]);
    if (range_has(range, value)) return value;
  }
  return 0;
}
