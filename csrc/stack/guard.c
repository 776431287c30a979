/* Turns a fault in a guarded read into a jump, and passes every other fault on to the host. */
#include "stack/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>

#include "stack/handlers.h"
#include "stack/native.h"

#define MAX_READS 256

/* A read that is going on. These are not thread-local, because a thread's first use of such a
 * variable may allocate, and any thread can fault. */
typedef struct {
  _Atomic uintptr_t thread; /* 0 in a free slot. */
  sigjmp_buf *escape;
  _Atomic bool has_faulted;
  _Atomic uint64_t order; /* It is highest for a thread's innermost read, and 0 until it begins. */
} Read;

static Read reads[MAX_READS];
static _Atomic uint64_t reads_begun;

static void handle_fault(int signal, siginfo_t *info, void *context);

static Handler segv = {.signal = SIGSEGV, .function = handle_fault};
static Handler bus = {.signal = SIGBUS, .function = handle_fault};

static Read *innermost_read(void) {
  uintptr_t thread = (uintptr_t)pthread_self();
  Read *innermost = NULL;
  uint64_t order = 0;
  for (Read *read = reads; read < reads + MAX_READS; read++) {
    if (read->thread == thread && read->order > order) {
      innermost = read;
      order = read->order;
    }
  }
  return innermost;
}

static _Noreturn void leave_read(void) {
  siglongjmp(*innermost_read()->escape, 1);
}

/* The jump is made after this handler has returned, because the handler may run on the host's
 * signal stack. In a host built with AddressSanitizer, a jump from that stack calls malloc, whose
 * lock the sampled code may hold. */
static void handle_fault(int signal, siginfo_t *info, void *context) {
  bool was_sent = info->si_code <= 0;
  Read *read = was_sent ? NULL : innermost_read();
  if (!read) {
    handler_forward(signal == SIGSEGV ? &segv : &bus, info, context);
    return;
  }
  /* A second fault means that the thread's own stack has no room to call leave_read. */
  bool is_first_fault = !atomic_exchange(&read->has_faulted, true);
  if (is_first_fault && native_redirect(context, leave_read)) return;
  pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
  leave_read();
}

void guard_acquire(void) {
  handler_acquire(&segv);
  handler_acquire(&bus);
}

void guard_release(void) {
  handler_release(&bus);
  handler_release(&segv);
}

static Read *claim_slot(void) {
  uintptr_t thread = (uintptr_t)pthread_self();
  for (Read *read = reads; read < reads + MAX_READS; read++) {
    uintptr_t none = 0;
    if (atomic_compare_exchange_strong(&read->thread, &none, thread)) return read;
  }
  return NULL;
}

bool guard_run_nested(bool (*read)(void *data), void *data) {
  Read *volatile slot = claim_slot();
  if (!slot) return false;
  sigjmp_buf escape;
  volatile bool succeeded = false;
  if (sigsetjmp(escape, false) == 0) {
    slot->escape = &escape;
    slot->has_faulted = false;
    slot->order = ++reads_begun;
    succeeded = read(data);
  }
  slot->order = 0;
  slot->thread = 0;
  return succeeded;
}

bool guard_run(bool (*read)(void *data), void *data) {
  if (!handler_is_installed(&segv)) return false;
  /* The kernel ends a process that faults while the signal is blocked. */
  sigset_t faults;
  sigset_t before;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  sigaddset(&faults, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &faults, &before);
  bool succeeded = guard_run_nested(read, data);
  /* Setting the whole mask would unblock the signals that the C library keeps for itself, and the
   * caller may be handling one. */
  if (sigismember(&before, SIGSEGV) || sigismember(&before, SIGBUS)) {
    pthread_sigmask(SIG_BLOCK, &before, NULL);
  }
  return succeeded;
}
