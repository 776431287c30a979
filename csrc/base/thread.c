/* Creates a thread, and meets it at a barrier. */
#include "base/thread.h"

#include <sys/prctl.h>

#include "base/signals.h"

/* This is on the creator's stack, so the new thread must not use it after the barrier. */
typedef struct {
  const char *name;
  void *(*run)(void *data);
  void *data;
  pthread_barrier_t started;
} Start;

static void *begin(void *argument) {
  Start *start = argument;
  void *(*run)(void *data) = start->run;
  void *data = start->data;
  prctl(PR_SET_NAME, start->name);
  pthread_barrier_wait(&start->started);
  return run(data);
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *data), void *data) {
  Start start = {.name = name, .run = run, .data = data};
  int error = pthread_barrier_init(&start.started, NULL, 2);
  if (error) return error;
  sigset_t before;
  signals_block_all(&before);
  error = pthread_create(thread, NULL, begin, &start);
  signals_restore(&before);
  if (!error) pthread_barrier_wait(&start.started);
  pthread_barrier_destroy(&start.started);
  return error;
}
