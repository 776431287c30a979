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
  pid_t pid;
  sem_t signalled;
  atomic_int signal;
} farewell;

/* Standard error is the script's too, so this is said only to a person, or if it is bad news. */
static void say_what_was_written(void) {
  static uint64_t block[BLOCK_WORDS];
  uint64_t events = 0;
  for (const Lane *lane = farewell.tracer->lanes; lane; lane = lane->next) {
    Extent extent = lane_extent(lane, block);
    events += extent.events - extent.first_kept;
  }
  if (events == 0) {
    (void)fprintf(
        stderr, "luaperf: %s has no events: %s\n", farewell.path,
        farewell.tracer->discarded
            ? "every frame was within the budget"
            : "add zones or use --calls; a tracer that the script installs gets them instead");
  } else if (isatty(STDERR_FILENO)) {
    (void)fprintf(stderr,
                  "luaperf: wrote %llu events to %s; see `luaperf frames` or `luaperf view`\n",
                  (unsigned long long)events, farewell.path);
  }
}

static void write_trace(void) {
  static pthread_mutex_t only_once = PTHREAD_MUTEX_INITIALIZER;
  if (farewell.pid != self_pid()) return;
  pthread_mutex_lock(&only_once); /* never unlocked: the second caller waits for the end */
  tracer_enable(farewell.tracer, false);
  int error = trace_save(farewell.tracer, farewell.path);
  (void)fflush(stdout);
  if (error) {
    (void)fprintf(stderr, "luaperf: cannot write %s: %s\n", farewell.path, strerror(error));
    _exit(1);
  }
  say_what_was_written();
  if (farewell.signal) _exit(128 + farewell.signal);
}

static void *await_signal(void *unused) {
  while (sem_wait(&farewell.signalled) != 0) {
  }
  write_trace();
  return unused;
}

static void on_signal(int signal) {
  if (farewell.pid != getpid()) _exit(128 + signal);
  farewell.signal = signal;
  sem_post(&farewell.signalled);
}

int farewell_arrange(Tracer *tracer, const char *path) {
  if (farewell.tracer) return EALREADY;
  farewell.path = strdup(path);
  farewell.tracer = tracer_retain(tracer);
  farewell.pid = self_pid();
  if (!farewell.path || sem_init(&farewell.signalled, 0, 0) != 0 || atexit(write_trace) != 0)
    return ENOMEM;
  pthread_t thread;
  int error = pthread_create(&thread, NULL, await_signal, NULL);
  if (error) return error;
  pthread_detach(thread);
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  return sigaction(SIGINT, &action, NULL) == 0 && sigaction(SIGTERM, &action, NULL) == 0 ? 0
                                                                                         : errno;
}
