/* The exit handler, the signal handler and the thread that write the trace of `luaperf trace`.
 * write_at_exit.h documents the exported functions. */
#include "trace/write_at_exit.h"

#include <errno.h>
#include <limits.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/self.h"
#include "base/signals.h"
#include "trace/bounds.h"
#include "trace/reader.h"
#include "trace/save.h"

/* How long a script has to notice Ctrl-C, and how long flushing its files may take. */
#define WAIT_MS 400

static struct {
  Tracer *tracer;
  char *first_path; /* The file of the process that the command started. */
  pid_t first_pid;
  /* Counts the forked children that have recorded and not yet written. All processes share it. */
  atomic_int *unwritten_children;

  /* A forked child sets these again when it first records. */
  _Atomic pid_t pid; /* The process that has a trace to write, and a thread to write it. */
  char path[PATH_MAX];
  pthread_mutex_t writing;
  sem_t signalled;
  atomic_int signal;
  const atomic_bool *_Atomic handled;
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

/* The script shares standard error, so success is reported only to a terminal. A child's file is
 * always reported, because the user did not name it. */
static void say_what_was_written(bool is_child) {
  uint64_t events = count_events(request.tracer);
  if (is_child) {
    (void)fprintf(stderr, "luaperf: a forked child wrote its events to %s\n", request.path);
  } else if (events == 0) {
    (void)fprintf(stderr, "luaperf: %s has no events: %s\n", request.path,
                  why_empty(request.tracer));
  } else if (isatty(STDERR_FILENO)) {
    (void)fprintf(stderr,
                  "luaperf: wrote %llu events to %s; see `luaperf frames` or `luaperf view`\n",
                  (unsigned long long)events, request.path);
  }
}

static void warn_of_unwritten_children(void) {
  int count = *request.unwritten_children;
  if (count == 0) return;
  (void)fprintf(stderr,
                "luaperf: the events of %d forked %s not written: a child that is still running "
                "writes them when it ends, but _exit, exec and SIGKILL lose them\n",
                count, count == 1 ? "child are" : "children are");
}

/* Returns once `flag` is true, or after WAIT_MS. */
static void wait_briefly_for(const atomic_bool *flag) {
  for (int ms = 0; ms < WAIT_MS && !*flag; ms += 5) usleep(5000);
}

static void *flush_files(void *done) {
  (void)fflush(stdout);
  (void)fflush(NULL);
  *(atomic_bool *)done = true;
  return NULL;
}

/* Flushing waits for the lock of each open file, and a script that is blocked in a read holds one.
 * So another thread flushes, and this one gives up on it after a while. */
static void flush_and_exit(int status) {
  static atomic_bool done;
  pthread_t thread;
  if (pthread_create(&thread, NULL, flush_files, &done) == 0) {
    pthread_detach(thread);
    wait_briefly_for(&done);
  }
  _exit(status);
}

/* Writes the trace, at exit() or after a signal. After a signal or an error, it ends the
 * process. */
static void write_trace(void) {
  if (request.pid != self_pid()) return;
  /* This is never unlocked, so a second caller waits until the process ends. */
  pthread_mutex_lock(&request.writing);
  tracer_enable(request.tracer, false);
  bool is_child = request.pid != request.first_pid;
  bool wants_file = !is_child || count_events(request.tracer) > 0;
  int error = wants_file ? trace_save(request.tracer, request.path) : 0;
  if (is_child) (*request.unwritten_children)--;
  if (!request.signal) (void)fflush(stdout); /* The script's output goes before the messages. */
  if (error) {
    (void)fprintf(stderr, "luaperf: cannot write %s: %s\n", request.path, strerror(error));
    flush_and_exit(1);
  }
  if (wants_file) say_what_was_written(is_child);
  if (!is_child) warn_of_unwritten_children();
  if (request.signal) flush_and_exit(128 + request.signal);
}

/* This is the writing thread. If it is woken with no signal, trace_end_soon_unless woke it. */
static void *await_signal(void *unused) {
  while (!request.signal) {
    while (sem_wait(&request.signalled) != 0 && errno == EINTR) continue;
    if (request.signal) break;
    wait_briefly_for(request.handled);
    if (!*request.handled) request.signal = SIGINT;
  }
  write_trace();
  return unused;
}

/* A signal handler cannot safely write the trace, so it wakes the thread that does. */
void trace_end_by_signal(int number) {
  if (request.pid == getpid()) {
    request.signal = number;
    sem_post(&request.signalled);
  } else {
    (void)signal(number, SIG_DFL);
    (void)raise(number);
  }
}

void trace_end_soon_unless(const atomic_bool *handled) {
  if (request.pid != getpid()) return;
  request.handled = handled;
  sem_post(&request.signalled);
}

/* Makes the calling process one that writes a trace. Returns 0 or an errno. */
static int start_writer(void) {
  request.signal = 0;
  pthread_mutex_init(&request.writing, NULL);
  sem_init(&request.signalled, 0, 0);
  request.pid = self_pid();
  /* The new thread blocks all signals, so that they still reach the script's thread. */
  sigset_t before;
  signals_block_all(&before);
  pthread_t thread;
  int error = pthread_create(&thread, NULL, await_signal, NULL);
  signals_restore(&before);
  if (!error) pthread_detach(thread);
  return error;
}

/* Turns "trace.json" into "trace.PID.json". */
static void name_file_of_child(void) {
  const char *path = request.first_path;
  const char *extension = strrchr(path, '.');
  if (!extension || strchr(extension, '/')) extension = path + strlen(path);
  (void)snprintf(request.path, sizeof request.path, "%.*s.%d%s", (int)(extension - path), path,
                 (int)self_pid(), extension);
}

/* The events from before the fork are left to the parent's file, so that each is in one file. */
static void start_in_child(Tracer *tracer) {
  static TraceReader reader;
  trace_clear(&reader, tracer);
  name_file_of_child();
  (*request.unwritten_children)++;
  /* Without the thread, the child still writes its trace at exit(). */
  (void)start_writer();
}

/* A signal that was inherited as ignored, as SIGHUP is under nohup, stays ignored. */
static void catch_unless_ignored(int number) {
  struct sigaction before;
  sigaction(number, NULL, &before);
  if (before.sa_handler == SIG_IGN) return;
  struct sigaction action = {.sa_handler = trace_end_by_signal, .sa_flags = SA_RESTART};
  sigaction(number, &action, NULL);
}

int trace_write_at_exit(Tracer *tracer, const char *path) {
  if (request.tracer) return EALREADY;
  if (strlen(path) >= sizeof request.path) return ENAMETOOLONG;
  memcpy(request.path, path, strlen(path) + 1);
  request.tracer = tracer_retain(tracer);
  request.first_pid = self_pid();
  request.first_path = strdup(path);
  if (!request.first_path) return ENOMEM;
  request.unwritten_children =
      mmap(NULL, sizeof(atomic_int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (request.unwritten_children == MAP_FAILED) return errno;
  if (atexit(write_trace) != 0) return ENOMEM;
  int error = start_writer();
  if (error) return error;
  tracer->on_first_use_in_child = start_in_child;
  catch_unless_ignored(SIGINT);
  catch_unless_ignored(SIGTERM);
  catch_unless_ignored(SIGHUP);
  catch_unless_ignored(SIGPIPE);
  return 0;
}
