/* The tracer's clock: the CPU's own counter where it runs steadily, else the monotonic clock. Ticks
 * become nanoseconds only on export. */
#ifndef LUAPERF_TRACE_TICKS_H
#define LUAPERF_TRACE_TICKS_H

#include <stdbool.h>

#include "os/clock.h"

typedef struct {
  bool from_cpu;
  uint64_t origin;
  int64_t origin_ns;
} TickSource;

extern __attribute__((visibility("hidden"))) TickSource tick_source;

/* Once, before any of the others. */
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

/* Measured from the start until now, so it is good to some 50 ns for any tick so far. */
double ticks_length_ns(void);

/* On the monotonic clock. */
static inline int64_t ticks_to_ns(uint64_t ticks, double length_ns) {
  return tick_source.origin_ns + (int64_t)((double)(int64_t)ticks * length_ns);
}

#endif
