/* Installs the carrier's handler with the kernel's own calls, because the C library's refuse. */
#include "stack/carrier.h"

#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* These are blocked in the handler. Another handler might jump out of it, and leave its work half
 * done. The kernel drops SIGKILL and SIGSTOP from any mask. */
#define HANDLER_MASK \
  (~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP)))

/* The kernel's SA_RESTORER, for which the C library has no name. */
#define HAS_RESTORER 0x04000000

/* The kernel's struct sigaction, which differs from the C library's. */
typedef struct {
  CarrierHandler *handler;
  unsigned long flags;
#if !defined(__riscv) && !defined(__loongarch__)
  void *restorer;
#endif
  uint64_t mask;
} Action;

static _Atomic bool was_installed;
static CarrierHandler *_Atomic earlier_handler; /* NULL if there was none. */
static _Atomic uint64_t earlier_mask;

static int exchange_action(const Action *action, Action *before) {
  return syscall(SYS_rt_sigaction, CARRIER_SIGNAL, action, before, sizeof(uint64_t)) ? errno : 0;
}

/* On x86-64 a handler returns to code that the process supplies, and that calls rt_sigreturn. An
 * unwinder knows a signal's frame by these very instructions, if no unwind table covers the byte
 * before them. */
static void add_restorer(Action *action) {
#if defined(__x86_64__)
  __asm__(
      ".pushsection .text.restorer, \"ax\", @progbits\n"
      "nop\n"
      "1: movq $15, %%rax\n"
      "syscall\n"
      ".popsection\n"
      "leaq 1b(%%rip), %0"
      : "=r"(action->restorer));
  action->flags |= HAS_RESTORER;
#else
  (void)action;
#endif
}

static bool reports_crash(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGTRAP || signal == SIGABRT || signal == SIGSYS;
}

/* A host whose stacks are too small for a handler, as Go's are, handles every signal on a signal
 * stack. One that has such a stack only to report crashes does not expect other handlers there. */
static bool host_needs_signal_stack(void) {
  for (int signal = 1; signal < SIGRTMIN; signal++) {
    struct sigaction action;
    if (reports_crash(signal) || sigaction(signal, NULL, &action) != 0) continue;
    bool is_handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (is_handled && (action.sa_flags & SA_ONSTACK)) return true;
  }
  return false;
}

static void keep_earlier(const Action *action, CarrierHandler *own) {
  uintptr_t address = (uintptr_t)action->handler;
  bool is_handled = address != (uintptr_t)SIG_DFL && address != (uintptr_t)SIG_IGN;
  if (!is_handled || action->handler == own) return;
  earlier_mask = action->mask;
  earlier_handler = action->handler;
}

/* The mask tells the handler of any copy of this module from the library's. */
static bool is_carriers(const Action *action) {
  return action->mask == HANDLER_MASK;
}

int carrier_install(CarrierHandler *handler) {
  Action before = {0};
  int error = exchange_action(NULL, &before);
  if (error) return error;
  /* Another copy of this module forwards to this one, which must then not forward to it. */
  if (was_installed && is_carriers(&before) && before.handler != handler) return 0;
  keep_earlier(&before, handler);

  Action action = {.handler = handler, .flags = SA_SIGINFO | SA_RESTART, .mask = HANDLER_MASK};
  if (host_needs_signal_stack()) action.flags |= SA_ONSTACK;
  add_restorer(&action);
  error = exchange_action(&action, &before);
  if (error) return error;
  /* Another thread may have made the library install its handler in the meantime. */
  keep_earlier(&before, handler);
  was_installed = true;
  return 0;
}

bool carrier_is_displaced(void) {
  Action action = {0};
  return exchange_action(NULL, &action) == 0 && !is_carriers(&action);
}

void carrier_forward(siginfo_t *info, void *context) {
  CarrierHandler *handler = earlier_handler;
  if (!handler) return;
  /* The library's handler may not return, so it must run with the mask that it asked for. */
  const uint64_t *interrupted = (const void *)&((ucontext_t *)context)->uc_sigmask;
  uint64_t mask = *interrupted | earlier_mask | SIGNAL_BIT(CARRIER_SIGNAL);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
  handler(CARRIER_SIGNAL, info, context);
}
