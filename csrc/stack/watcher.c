/* Wakes once a period, and asks the kernel whether the watched thread is waiting. */
#include "stack/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/self.h"
#include "base/thread.h"
#include "stack/random.h"
#include "stack/ticker.h"

/* After so long with no round, the thread sleeps until the next. */
#define MAX_IDLE_NS NS_PER_SECOND

/* What the watcher saw when it last looked. */
typedef struct {
  int64_t wall_ns;
  int64_t cpu_ns;
  int64_t uncharged_ns; /* Time off the CPU that no sample stands for yet. */
  bool is_waiting;
  bool has_stack; /* Whether the stack of that wait is known. */
} Sight;

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

/* Returns 0 or an errno. */
static int open_state(Watcher *watcher) {
  watcher->state_fd = io_move_up(open(watcher->state_path, O_RDONLY | O_CLOEXEC));
  return watcher->state_fd >= 0 && fstat(watcher->state_fd, &watcher->state_file) == 0 ? 0 : errno;
}

/* A daemon closes all descriptors, and may then get the same number for a file of its own. */
static bool has_state(const Watcher *watcher) {
  struct stat file;
  return fstat(watcher->state_fd, &file) == 0 && file_is_same(&file, &watcher->state_file);
}

/* The file says "running", or has a line that ends with the stack pointer and the address. */
bool watcher_read_wait(int fd, Registers *registers) {
  char line[256];
  *registers = (Registers){0};
  ssize_t size = pread(fd, line, sizeof line - 1, 0);
  if (size <= 0) return true;
  line[size] = '\0';
  char *space = strrchr(line, ' ');
  if (!space) return false;
  registers->address = strtoull(space + 1, NULL, 16);
  *space = '\0';
  space = strrchr(line, ' ');
  if (space) registers_set(registers, NATIVE_STACK_POINTER, strtoull(space + 1, NULL, 16));
  return true;
}

/* Reads the stack if the thread waits, and returns whether it waited all through the reading. If
 * the kernel no longer tells, as after a change of user, the wait has no stack. */
static bool read_wait(Watcher *watcher, Sight *sight) {
  Registers registers;
  if (!has_state(watcher)) open_state(watcher);
  if (!watcher_read_wait(watcher->state_fd, &registers)) return false;
  sight->has_stack = watcher->read(watcher->user, &registers);
  return ticker_thread_cpu_ns(watcher->thread) == sight->cpu_ns;
}

static void look(Watcher *watcher, Sight *sight) {
  int64_t wall_ns = clock_now_ns();
  int64_t cpu_ns = ticker_thread_cpu_ns(watcher->thread);
  int64_t elapsed_ns = wall_ns - sight->wall_ns;
  int64_t off_cpu_ns = elapsed_ns - (cpu_ns - sight->cpu_ns);
  bool is_known_wait = sight->is_waiting && sight->has_stack && cpu_ns == sight->cpu_ns;
  sight->wall_ns = wall_ns;
  sight->cpu_ns = cpu_ns;
  sight->uncharged_ns += off_cpu_ns;
  sight->is_waiting = watcher->is_running && (is_known_wait || read_wait(watcher, sight));
  if (!sight->is_waiting) return;
  /* On a shared CPU this thread may be held up until the other waits. The time that the other ran
   * in the meantime must not count as waiting. */
  int64_t weight_ns = least(elapsed_ns, off_cpu_ns + watcher->period_ns);
  weight_ns = least(weight_ns, sight->uncharged_ns);
  if (weight_ns <= 0) return;
  sight->uncharged_ns -= weight_ns;
  watcher->charge(watcher->user, weight_ns);
}

/* Samples until the watcher is closing or has long been idle. The mutex is held. */
static void watch_rounds(Watcher *watcher, uint64_t *random) {
  Sight sight = {.wall_ns = clock_now_ns(), .cpu_ns = ticker_thread_cpu_ns(watcher->thread)};
  int64_t active_ns = sight.wall_ns;
  uint64_t rounds = watcher->rounds;
  while (!watcher->is_closing && sight.wall_ns - active_ns < MAX_IDLE_NS) {
    int64_t delay_ns = watcher->period_ns / 2 + random_below(random, watcher->period_ns);
    struct timespec deadline = clock_timespec(sight.wall_ns + delay_ns);
    pthread_cond_timedwait(&watcher->wake, &watcher->mutex, &deadline);
    look(watcher, &sight);
    if (watcher->is_running || watcher->rounds != rounds) active_ns = sight.wall_ns;
    rounds = watcher->rounds;
  }
}

static void *watch(void *data) {
  Watcher *watcher = data;
  /* With slack, the kernel would wake this thread together with the other, as a wait ends. */
  prctl(PR_SET_TIMERSLACK, 1);
  uint64_t random = (uint64_t)clock_now_ns();
  pthread_mutex_lock(&watcher->mutex);
  while (!watcher->is_closing) {
    watch_rounds(watcher, &random);
    watcher->is_parked = true;
    if (!watcher->is_closing && !watcher->is_running) {
      pthread_cond_wait(&watcher->wake, &watcher->mutex);
    }
    watcher->is_parked = false;
  }
  pthread_mutex_unlock(&watcher->mutex);
  return NULL;
}

static void release(Watcher *watcher) {
  pthread_cond_destroy(&watcher->wake);
  pthread_mutex_destroy(&watcher->mutex);
  if (has_state(watcher)) close(watcher->state_fd);
}

int watcher_open(Watcher *watcher) {
  /* The link gives the thread's directory, also where /proc is that of another pid namespace. */
  char thread[32] = "";
  if (readlink("/proc/thread-self", thread, sizeof thread - 1) < 0) return errno;
  (void)snprintf(watcher->state_path, sizeof watcher->state_path, "/proc/%s/syscall", thread);
  int error = open_state(watcher);
  if (error && !watcher->may_be_blind) return error;
  watcher->process = self_pid();
  watcher->thread = gettid();
  watcher->is_closing = false;
  watcher->is_parked = false;
  pthread_mutex_init(&watcher->mutex, NULL);
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&watcher->wake, &attributes);
  pthread_condattr_destroy(&attributes);

  error = thread_start(&watcher->watching, "luaperf-watcher", watch, watcher);
  if (error) release(watcher);
  watcher->is_open = !error;
  return error;
}

void watcher_start(Watcher *watcher) {
  watcher->rounds++;
  watcher->is_running = true;
  if (!watcher->is_parked) return;
  pthread_mutex_lock(&watcher->mutex);
  pthread_cond_signal(&watcher->wake);
  pthread_mutex_unlock(&watcher->mutex);
}

void watcher_stop(Watcher *watcher) {
  watcher->is_running = false;
}

void watcher_close(Watcher *watcher) {
  if (!watcher->is_open) return;
  watcher->is_open = false;
  watcher->is_running = false;
  if (watcher->process != self_pid()) {
    if (has_state(watcher)) close(watcher->state_fd);
    return;
  }
  pthread_mutex_lock(&watcher->mutex);
  watcher->is_closing = true;
  pthread_cond_signal(&watcher->wake);
  pthread_mutex_unlock(&watcher->mutex);
  pthread_join(watcher->watching, NULL);
  release(watcher);
}
