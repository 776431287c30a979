/* Holds the signal handlers of luaperf's own processes, and the record of what they caught. */
#include "base/signals.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t caught;
static volatile sig_atomic_t hung_up;
static void (*volatile notifiers[NSIG])(void);

static int set_handler(int signal, void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler};
  return sigaction(signal, &action, NULL) == 0 ? 0 : errno;
}

static void record_signal(int signal) {
  /* A closed terminal sends SIGHUP twice, through the shell and from the kernel. The second must
   * not count as a request to give up saving the results, as a second signal otherwise does. */
  if (signal == SIGHUP) {
    if (hung_up) return;
    hung_up = 1;
  }
  caught = signal;
  if (notifiers[signal]) notifiers[signal]();
}

static bool is_ignored(int signal) {
  struct sigaction action;
  return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int signals_catch(int signal, void (*notify)(void)) {
  /* A process that was started under nohup is meant to outlive its terminal. */
  if (signal == SIGHUP && is_ignored(signal)) return 0;
  notifiers[signal] = notify;
  return set_handler(signal, record_signal);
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
  bool leads_group = getpgrp() == getpid();
  if (!leads_group) return;
  /* The measured code is unlikely to want this real-time signal. Valgrind takes the last one. */
  int signal = SIGRTMAX - 2;
  int error = set_handler(signal, kill_group);
  if (!error) prctl(PR_SET_PDEATHSIG, signal);
}

void signals_block_all(sigset_t *before) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, before);
}

void signals_restore(const sigset_t *before) {
  pthread_sigmask(SIG_SETMASK, before, NULL);
}
