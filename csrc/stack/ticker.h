/* Interrupts one thread at intervals of its own CPU time, and never while it waits.
 *
 * A perf event samples the time in user space. It is silent in the kernel, so a timer on the
 * thread's CPU clock samples that: it fires at the kernel's tick, and its signal arrives as the
 * thread returns to the code that entered the kernel. Without perf, the timer samples both. */
#ifndef LUAPERF_STACK_TICKER_H
#define LUAPERF_STACK_TICKER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* Is called in a signal handler. The sample stands for `weight_ns` of CPU time, and
 * `context` is that of the interrupted code. */
typedef void TickerSample(void *user, int64_t weight_ns, const void *context);

typedef struct {
  /* These are given before ticker_open. */
  TickerSample *sample;
  void *user;
  int64_t period_ns;

  bool uses_perf;          /* It is false if perf is refused. */
  struct TickerSlot *slot; /* NULL while it is closed. */
  pid_t process;
  pid_t thread;
  int perf_fd;
  uint64_t perf_id; /* Tells the event from whatever else the program may open as perf_fd. */
  timer_t timer;
  int64_t tick_ns; /* The length of the kernel's tick. */
  uint64_t random;

  _Atomic bool is_running;
  _Atomic bool is_armed;
  _Atomic int idle_signals;
  int64_t next_weight_ns; /* That of the perf event's next sample. */
  int64_t sampled_ns;     /* When the last sample ended, and how long it took. */
  int64_t cost_ns;
  int64_t owed_ns; /* The weight of the signals that have had no sample. */
  int samples_until_change;
  int64_t user_ns; /* This and system_ns are the thread's times at the timer's last signal. */
  int64_t system_ns;
} Ticker;

/* Opens a stopped ticker for the calling thread. Returns 0 or an errno. Its samples end when the
 * thread begins to exit. */
int ticker_open(Ticker *ticker);

/* Starts sampling. Only the ticker's own thread may call it. */
void ticker_start(Ticker *ticker);

/* Stops sampling. The signals go on for a short while and are ignored, so that short rounds cost
 * little, and are sampled at any point of their length. */
void ticker_stop(Ticker *ticker);

/* Releases everything. Any thread or a forked child may call it, also on a closed ticker. */
void ticker_close(Ticker *ticker);

/* Returns the CPU time of a thread of this process, or 0 if it has ended. */
int64_t ticker_thread_cpu_ns(pid_t thread);

#endif
