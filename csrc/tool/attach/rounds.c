/* Looks at every thread once a period. In the mode wall it samples those that wait. Without perf
 * events it also samples those that run, by moving to their CPUs. Such a sample has no registers,
 * and stands for the CPU time since the thread's last one. It also repeats the census. */
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "stack/random.h"
#include "stack/watcher.h"
#include "tool/attach/session.h"

/* A census follows the last new thread closely at first, and in the end after this long. */
#define MAX_CENSUS_PAUSE_NS 50000000

/* The censuses take at most one part in this many of the time. */
#define CENSUS_PAUSE_FACTOR 10

/* A running thread's time is brought up to date only at the kernel's tick. */
#define ACTIVE_NS 20000000

/* A thread that has waited for a CPU counts as contended for this long. */
#define CONTENDED_NS 100000000

/* Such a thread is sampled only if it runs during a pause of this length. */
#define PAUSE_NS 150000

/* A sample stands for at most this many periods. Older time has no sample. */
#define MAX_PERIODS_PER_SAMPLE 16

/* The kernel tells of a wait for a CPU only when it ends, so it seems to be sleep for up to this
 * long. Sleep beyond that for which no look has found a stack is unknown. */
#define MAX_UNCHARGED_NS 100000000

typedef struct {
  Session *session;
  uint64_t random;
  bool is_prompt;         /* Whether this thread got its CPU at the moment that it chose. */
  int64_t usual_delay_ns; /* It follows the median of how late this thread wakes. */
} Rounds;

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static bool read_times(Thread *thread, TaskTimes *times) {
  if (thread->times_fd < 0)
    thread->times_fd = task_open(thread->target->pid, thread->tid, "schedstat");
  return task_read_times(thread->times_fd, times);
}

/* A thread that wakes later than usual has not taken the CPU, but was given it. That happens at
 * certain system calls of the sampled thread, which would then get too many samples. */
static bool is_usual_delay(Rounds *rounds, int64_t delay_ns) {
  int64_t step_ns = rounds->usual_delay_ns / 16 + 1;
  rounds->usual_delay_ns += delay_ns > rounds->usual_delay_ns ? step_ns : -step_ns;
  return delay_ns < least(2 * rounds->usual_delay_ns, SESSION_MAX_DELAY_NS);
}

static void sleep_until(Rounds *rounds, int64_t deadline_ns) {
  int64_t left_ns = deadline_ns - clock_now_ns();
  struct timespec left = clock_timespec(left_ns > 0 ? left_ns : 0);
  ppoll(&(struct pollfd){rounds->session->closing_fd, POLLIN, 0}, 1, &left, NULL);
  rounds->is_prompt = left_ns > 0 && is_usual_delay(rounds, clock_now_ns() - deadline_ns);
}

/* Waits */

static bool has_not_arrived(Thread *thread, const TaskStatus *status, void *data) {
  (void)status;
  const TaskTimes *before = data;
  TaskTimes times;
  return read_times(thread, &times) && times.arrivals == before->arrivals;
}

/* Returns the sum of the wait in which a thread is, or -1. */
static int read_wait(Session *session, Thread *thread, TaskTimes *times) {
  int unknown = (int)store_sum_of_kind(SUM_UNKNOWN, true);
  bool is_known = thread->wait_sum >= 0 && thread->wait_sum != unknown;
  if (is_known && times->arrivals == thread->times.arrivals) return thread->wait_sum;
  if (thread->wait_fd < 0) thread->wait_fd = task_open(thread->target->pid, thread->tid, "syscall");
  Moment moment = {.is_waiting = true};
  if (!watcher_read_wait(thread->wait_fd, &moment.registers)) return -1;
  return session_read(session, thread, &moment, has_not_arrived, times);
}

/* Returns the time that a look at a wait stands for, and takes it from the thread's account. */
static int64_t weigh_wait(const Session *session, Thread *thread, const TaskTimes *times,
                          int64_t elapsed_ns) {
  /* On a shared CPU this thread may be held up until the other waits. The time that the other ran
   * in the meantime must not count as waiting. */
  int64_t weight_ns = least(elapsed_ns, thread->uncharged_ns);
  /* After a long pause of this process, the thread may have been in many other waits. */
  bool is_same_wait = times->arrivals == thread->times.arrivals;
  if (!is_same_wait) weight_ns = least(weight_ns, MAX_PERIODS_PER_SAMPLE * session->period_ns);
  if (thread->wait_sum < 0 || weight_ns < 0) return 0;
  thread->uncharged_ns -= weight_ns;
  return weight_ns;
}

/* A thread's waits count only once it has been seen in Lua. Otherwise a pool of idle threads, or a
 * shell that waits for its child, would hide all else. */
static void sample_wait(Session *session, Thread *thread, TaskTimes *times, int64_t elapsed_ns) {
  int64_t delay_ns = times->delay_ns - thread->times.delay_ns;
  thread->uncharged_ns += elapsed_ns - (times->run_ns - thread->times.run_ns) - delay_ns;
  thread->wait_sum = read_wait(session, thread, times);
  int64_t weight_ns = weigh_wait(session, thread, times, elapsed_ns);
  int64_t missed_ns =
      thread->uncharged_ns - MAX_UNCHARGED_NS - MAX_PERIODS_PER_SAMPLE * session->period_ns;
  if (missed_ns > 0) thread->uncharged_ns -= missed_ns;
  if (!session->is_running) return;
  if (!thread->has_run_lua) {
    if (weight_ns <= 0) return;
    thread->early.weight += weight_ns;
    thread->early.samples++;
    thread->early_sum = thread->wait_sum;
    return;
  }
  Store *store = session->store;
  pthread_mutex_lock(&session->mutex);
  session->delay_ns += delay_ns;
  store->sums[thread->early_sum].weight += thread->early.weight;
  store->sums[thread->early_sum].samples += thread->early.samples;
  thread->early = (Sum){0};
  if (weight_ns > 0) store_charge(store, (uint32_t)thread->wait_sum, weight_ns);
  if (missed_ns > 0) store_charge(store, store_sum_of_kind(SUM_UNKNOWN, true), missed_ns);
  pthread_mutex_unlock(&session->mutex);
}

/* Running threads */

/* Returns an address in a thread's stack, or 0. The C library keeps a list for each thread that it
 * starts at the top of that. */
static uintptr_t stack_address_of(const Thread *thread, const TaskStatus *status) {
  if (thread->tid == thread->target->pid) return status->stack_start;
  uintptr_t list = 0;
  size_t size;
  syscall(SYS_get_robust_list, thread->tid, &list, &size);
  return list;
}

static void move_to(Rounds *rounds, int cpu) {
  if (cpu == sched_getcpu()) return;
  int64_t start_ns = clock_now_ns();
  rounds->is_prompt = session_move_to(cpu) && clock_now_ns() - start_ns < SESSION_MAX_DELAY_NS;
}

/* Returns whether a thread was running until this one took its place. One that only waits for the
 * CPU is where it was put off that, which is most often after a system call. */
static bool has_been_displaced(Rounds *rounds, Thread *thread, TaskTimes *times) {
  if (!read_times(thread, times)) return false;
  if (thread->looked_ns - thread->contended_ns > CONTENDED_NS) return rounds->is_prompt;
  int64_t before_ns = times->run_ns;
  sleep_until(rounds, clock_now_ns() + PAUSE_NS);
  return rounds->is_prompt && read_times(thread, times) && times->run_ns > before_ns;
}

/* The thread belongs to the CPU that this one has, and has not been put on any since `data`. */
static bool is_still_displaced(Thread *thread, const TaskStatus *status, void *data) {
  return status->state == 'R' && status->cpu == sched_getcpu() &&
         has_not_arrived(thread, status, data);
}

static void sample_running(Rounds *rounds, Thread *thread) {
  Session *session = rounds->session;
  TaskStatus status;
  if (!task_read_status(thread->status_fd, &status) || status.state != 'R') return;
  move_to(rounds, status.cpu);
  TaskTimes times;
  if (!has_been_displaced(rounds, thread, &times) || times.run_ns == thread->sampled_ns) return;
  Moment moment = {.stack_address = stack_address_of(thread, &status)};
  int sum = session_read(session, thread, &moment, is_still_displaced, &times);
  if (sum < 0) return;
  int64_t most_ns = MAX_PERIODS_PER_SAMPLE * session->period_ns;
  session_charge(session, sum, least(times.run_ns - thread->sampled_ns, most_ns));
  thread->sampled_ns = times.run_ns;
}

static void look(Rounds *rounds, Thread *thread) {
  Session *session = rounds->session;
  TaskTimes times;
  if (!read_times(thread, &times)) return;
  int64_t now_ns = clock_now_ns();
  if (!thread->looked_ns) {
    thread->times = times;
    thread->looked_ns = now_ns;
    thread->active_ns = now_ns;
    thread->sampled_ns = times.run_ns;
  }
  int64_t run_ns = times.run_ns - thread->times.run_ns;
  if (run_ns > 0 || times.arrivals != thread->times.arrivals) thread->active_ns = now_ns;
  if (times.delay_ns - thread->times.delay_ns > run_ns / 8 + PAUSE_NS)
    thread->contended_ns = now_ns;
  if (session->mode == MODE_WALL) sample_wait(session, thread, &times, now_ns - thread->looked_ns);
  thread->times = times;
  thread->looked_ns = now_ns;
  if (!session->is_running) thread->sampled_ns = times.run_ns;
  bool may_run = thread->wait_sum < 0 && now_ns - thread->active_ns < ACTIVE_NS;
  if (session->is_running && session->station_count == 0 && may_run) sample_running(rounds, thread);
}

/* Returns the thread after another, or the first for NULL, and gives that other back. */
static Thread *next_thread(Session *session, Thread *thread) {
  pthread_mutex_lock(&session->mutex);
  Thread *next = thread ? thread->next : session->threads;
  while (next && next->has_ended) next = next->next;
  if (next) next->users++;
  if (thread) thread->users--;
  pthread_mutex_unlock(&session->mutex);
  return next;
}

void *rounds_run(void *data) {
  Session *session = data;
  Rounds rounds = {session, (uint64_t)clock_now_ns(), false, SESSION_MAX_DELAY_NS / 2};
  bool looks = session->mode == MODE_WALL || session->station_count == 0;
  session_hurry(1);
  int64_t changed_ns = clock_now_ns();
  int64_t census_ns = changed_ns;
  while (!session->is_closing) {
    int64_t start_ns = clock_now_ns();
    for (Thread *thread = NULL; looks && (thread = next_thread(session, thread));)
      look(&rounds, thread);
    int64_t now_ns = clock_now_ns();
    /* A command may be short and may start at any time in a round, and none runs between rounds. */
    bool awaits_command = looks && session->only_commands;
    if (awaits_command) changed_ns = now_ns;
    if (now_ns >= census_ns && (session->is_running || !awaits_command)) {
      if (census_take(session, NULL)) changed_ns = now_ns;
      int64_t pause_ns = least((now_ns - changed_ns) / 4, MAX_CENSUS_PAUSE_NS);
      census_ns = clock_now_ns();
      census_ns +=
          (looks ? pause_ns : MAX_CENSUS_PAUSE_NS) + (census_ns - now_ns) * CENSUS_PAUSE_FACTOR;
    }
    int64_t period_ns = session->period_ns / 2 + random_below(&rounds.random, session->period_ns);
    /* After a long round, the sampled threads still get most of the time. */
    int64_t earliest_ns = clock_now_ns() + least(period_ns / 2, PAUSE_NS);
    int64_t next_ns = start_ns + period_ns > earliest_ns ? start_ns + period_ns : earliest_ns;
    sleep_until(&rounds, looks ? next_ns : census_ns);
  }
  return NULL;
}
