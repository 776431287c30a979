/* The exit handler, the signal handler and the thread that write the trace of `luaperf trace`. */
#include "trace/write_at_exit.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/self.h"
#include "trace/bounds.h"
#include "trace/save.h"

static struct {
  Tracer *tracer;
  char *path;
  pid_t pid; /* A forked child has another pid, and writes nothing. */
  sem_t signalled;
  atomic_int signal;
} request;

static uint64_t count_events(const Tracer *tracer) {
  static uint64_t scratch[BLOCK_WORDS];
  uint64_t events = 0;
  for (const Lane *lane = tracer->lanes; lane; lane = lane->next) {
    LaneBounds bounds = lane_bounds(lane, scratch);
    events += bounds.events - bounds.first_kept;
  }
  return events;
}

static const char *why_empty(const Tracer *tracer) {
  if (tracer->discarded) return "every frame was within the budget";
  return "add zones or use --calls; a tracer that the script installs gets them instead";
}

/* The script shares standard error, so success is reported only to a terminal. */
static void say_what_was_written(void) {
  uint64_t events = count_events(request.tracer);
  if (events == 0) {
    (void)fprintf(stderr, "luaperf: %s has no events: %s\n", request.path,
                  why_empty(request.tracer));
  } else if (isatty(STDERR_FILENO)) {
    (void)fprintf(stderr,
                  "luaperf: wrote %llu events to %s; see `luaperf frames` or `luaperf view`\n",
                  (unsigned long long)events, request.path);
  }
}

static void write_trace(void) {
  static pthread_mutex_t only_once = PTHREAD_MUTEX_INITIALIZER;
  if (request.pid != self_pid()) return;
  /* This is never unlocked, so a second caller waits until the process ends. */
  pthread_mutex_lock(&only_once);
  tracer_enable(request.tracer, false);
  int error = trace_save(request.tracer, request.path);
  (void)fflush(stdout);
  if (error) {
    (void)fprintf(stderr, "luaperf: cannot write %s: %s\n", request.path, strerror(error));
    _exit(1);
  }
  say_what_was_written();
  if (request.signal) _exit(128 + request.signal);
}

static void *await_signal(void *unused) {
  TEMP_FAILURE_RETRY(sem_wait(&request.signalled));
  write_trace();
  return unused;
}

/* A signal handler cannot safely write the trace, so it wakes the thread that does. */
static void on_signal(int signal) {
  if (request.pid != getpid()) _exit(128 + signal);
  request.signal = signal;
  sem_post(&request.signalled);
}

int trace_write_at_exit(Tracer *tracer, const char *path) {
  if (request.tracer) return EALREADY;
  request.path = strdup(path);
  request.tracer = tracer_retain(tracer);
  request.pid = self_pid();
  if (!request.path) return ENOMEM;
  if (sem_init(&request.signalled, 0, 0) != 0) return ENOMEM;
  if (atexit(write_trace) != 0) return ENOMEM;
  pthread_t thread;
  int error = pthread_create(&thread, NULL, await_signal, NULL);
  if (error) return error;
  pthread_detach(thread);
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  if (sigaction(SIGINT, &action, NULL) != 0) return errno;
  if (sigaction(SIGTERM, &action, NULL) != 0) return errno;
  return 0;
}
