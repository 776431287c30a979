/* What the calling process and thread can learn about themselves. */
#ifndef LUAPERF_OS_SELF_H
#define LUAPERF_OS_SELF_H

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* In a page that the kernel zeroes in a forked child. */
extern _Atomic pid_t *_Atomic self_pid_cache;
pid_t self_pid_refresh(void);

/* getpid() without a system call, and still right after a fork. Handles compare it with their
 * owner's so that a forked child leaves the parent's counters and children alone. */
static inline pid_t self_pid(void) {
  _Atomic pid_t *cache = self_pid_cache;
  pid_t pid = cache ? *cache : 0;
  return pid ? pid : self_pid_refresh();
}

typedef struct {
  int64_t voluntary;   /* the thread slept or waited */
  int64_t involuntary; /* the scheduler took the CPU away */
} Switches;

Switches self_thread_switches(void);

static inline int64_t self_cpu_ns(const struct rusage *usage) {
  return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * INT64_C(1000000000) +
         (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * INT64_C(1000);
}

#endif
