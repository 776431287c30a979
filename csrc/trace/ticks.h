/* The tracer's clock. It is the CPU's own counter where that runs steadily, and otherwise the
 * monotonic clock. Ticks are converted to nanoseconds only when a trace is read. */
#ifndef LUAPERF_TRACE_TICKS_H
#define LUAPERF_TRACE_TICKS_H

#include <stdbool.h>

#include "base/clock.h"

typedef struct {
  int from_cpu;
  uint64_t origin;   /* The CPU's counter at tick 0. */
  int64_t origin_ns; /* The monotonic clock at tick 0. */
} TickSource;

extern __attribute__((visibility("hidden"))) TickSource tick_source;

/* Chooses the clock. Call it once, before any other function of this file. */
void ticks_start(void);

static inline uint64_t ticks_now(void) {
#if defined(__x86_64__)
  if (__builtin_expect(tick_source.from_cpu, true))
    return __builtin_ia32_rdtsc() - tick_source.origin;
#elif defined(__aarch64__)
  uint64_t ticks;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  if (tick_source.from_cpu) return ticks - tick_source.origin;
#endif
  return (uint64_t)(clock_now_ns() - tick_source.origin_ns);
}

/* Returns the length of a tick. It is measured from ticks_start until now, so it converts any tick
 * so far to within some 50 ns. */
double ticks_length_ns(void);

/* Returns the time of a tick on the monotonic clock. */
static inline int64_t ticks_to_ns(uint64_t ticks, double length_ns) {
  return tick_source.origin_ns + (int64_t)((double)(int64_t)ticks * length_ns);
}

#endif
