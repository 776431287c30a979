#include "os/signals.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t caught;
static void (*volatile notifiers[NSIG])(void);

static void record(int signal) {
  caught = signal;
  if (notifiers[signal]) notifiers[signal]();
}

int signals_catch(int signal, void (*notify)(void)) {
  notifiers[signal] = notify;
  return sigaction(signal, &(struct sigaction){.sa_handler = record}, NULL) == 0 ? 0 : errno;
}

int signals_caught(void) {
  return caught;
}

void signals_forget(void) {
  caught = 0;
}

static void kill_group(int signal) {
  (void)signal;
  kill(0, SIGKILL);
}

void signals_end_group_with_parent(void) {
  if (getpgrp() != getpid()) return;
  /* A real-time signal, which the code under test is unlikely to want. Valgrind takes the last. */
  int signal = SIGRTMAX - 2;
  if (sigaction(signal, &(struct sigaction){.sa_handler = kill_group}, NULL) == 0) {
    prctl(PR_SET_PDEATHSIG, signal);
  }
}
