/* Tells the calling process and thread about themselves. */
#ifndef LUAPERF_BASE_SELF_H
#define LUAPERF_BASE_SELF_H

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* These two are only for self_pid. The cache is in a page that the kernel zeroes in a forked child.
 * It stays NULL before Linux 4.14, which has no such pages. */
extern _Atomic pid_t *_Atomic self_pid_cache;
pid_t self_pid_refresh(void);

/* Returns what getpid does, without a system call, and is still right after a fork. Handles compare
 * it with their owner's, so that a forked child leaves the parent's counters and children alone. */
static inline pid_t self_pid(void) {
  _Atomic pid_t *cache = self_pid_cache;
  pid_t pid = cache ? *cache : 0;
  return pid ? pid : self_pid_refresh();
}

/* A context switch is the thread's leaving its CPU. */
typedef struct {
  int64_t voluntary;   /* How often the thread slept or waited. */
  int64_t involuntary; /* How often the scheduler took the CPU away. */
} Switches;

/* Returns the context switches of the calling thread since it started. */
Switches self_thread_switches(void);

/* Returns the sum of the user time and the system time in `usage`. */
static inline int64_t self_cpu_ns(const struct rusage *usage) {
  int64_t seconds = (int64_t)usage->ru_utime.tv_sec + usage->ru_stime.tv_sec;
  int64_t microseconds = (int64_t)usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
  return seconds * 1000000000 + microseconds * 1000;
}

#endif
