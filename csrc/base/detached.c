/* Gives each detached child a thread that waits for it. The thread and the caller share the
 * handle, and the last of the two to release it frees it. */
#include "base/detached.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

struct DetachedProcess {
  Process process;
  atomic_bool ended;
  atomic_int references;
};

void detached_release(DetachedProcess *child) {
  if (!child) return;
  int references_before = atomic_fetch_sub(&child->references, 1);
  if (references_before == 1) free(child);
}

/* Runs in the thread, and waits for the child to end, so that the child leaves no zombie. */
static void *reap(void *data) {
  DetachedProcess *child = data;
  while (child->process.running) process_wait(&child->process, NO_DEADLINE);
  child->ended = true;
  detached_release(child);
  return NULL;
}

static int start_reaper(DetachedProcess *child) {
  pthread_t thread;
  int error = thread_start(&thread, "luaperf-reaper", reap, child);
  if (!error) pthread_detach(thread);
  return error;
}

int detached_start(DetachedProcess **child, const char *const *argv, int input, int output) {
  DetachedProcess *started = calloc(1, sizeof *started);
  if (!started) return ENOMEM;
  started->references = 2; /* One is the caller's, and one the waiting thread's. */
  ProcessOptions options = {
      .argv = argv,
      .fds = {input, output, PROCESS_INHERIT, PROCESS_INHERIT},
      .detached = true,
  };
  int error = process_spawn(&started->process, &options);
  if (!error) error = start_reaper(started);
  if (error) {
    process_close(&started->process);
    free(started);
    return error;
  }
  *child = started;
  return 0;
}

const Process *detached_ended(const DetachedProcess *child) {
  return child->ended ? &child->process : NULL;
}
