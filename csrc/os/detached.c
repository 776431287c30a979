#include "os/detached.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "os/clock.h"

struct DetachedProcess {
  Process process;
  atomic_bool ended;
  atomic_int holders;
};

void detached_release(DetachedProcess *guest) {
  if (guest && --guest->holders == 0) free(guest);
}

static void *reap(void *data) {
  DetachedProcess *guest = data;
  while (process_wait(&guest->process, NO_DEADLINE) != 0) {
  }
  guest->ended = true;
  detached_release(guest);
  return NULL;
}

/* The host's signals are for its own threads. */
static int start_reaper(DetachedProcess *guest) {
  sigset_t all;
  sigset_t before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(&thread, NULL, reap, guest);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!error) pthread_detach(thread);
  return error;
}

int detached_start(DetachedProcess **guest, const char *const *argv, int input, int output) {
  DetachedProcess *started = calloc(1, sizeof *started);
  if (!started) return ENOMEM;
  started->holders = 2;
  ProcessOptions options = {
      .argv = argv, .fds = {input, output, PROCESS_INHERIT, PROCESS_INHERIT}, .detached = true};
  int error = process_spawn(&started->process, &options);
  if (!error) error = start_reaper(started);
  if (error) {
    process_close(&started->process);
    free(started);
    return error;
  }
  *guest = started;
  return 0;
}

const Process *detached_ended(const DetachedProcess *guest) {
  return guest->ended ? &guest->process : NULL;
}
