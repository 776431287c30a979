/* Reads clocks as integer nanoseconds. Every deadline in csrc is a time of clock_now_ns. */
#ifndef LUAPERF_BASE_CLOCK_H
#define LUAPERF_BASE_CLOCK_H

#include <signal.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND 1000000000
#define NO_DEADLINE INT64_MAX

static inline int64_t clock_read_ns(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* Returns the time of the monotonic clock, which never goes back. */
static inline int64_t clock_now_ns(void) {
  return clock_read_ns(CLOCK_MONOTONIC);
}

static inline struct timespec clock_timespec(int64_t ns) {
  return (struct timespec){.tv_sec = ns / NS_PER_SECOND, .tv_nsec = ns % NS_PER_SECOND};
}

/* Returns the event with which a timer sends a signal to one thread. */
static inline struct sigevent clock_thread_signal(int number, pid_t thread) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number};
#ifdef sigev_notify_thread_id
  event.sigev_notify_thread_id = thread;
#else
  event._sigev_un._tid = thread; /* Older glibc has no public name for the field. */
#endif
  return event;
}

#endif
