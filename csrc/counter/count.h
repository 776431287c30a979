/* One event's total, with the times that say how much of it was seen. */
#ifndef LUAPERF_COUNTER_COUNT_H
#define LUAPERF_COUNTER_COUNT_H

#include <stdint.h>

/* The most events in one handle. */
#define COUNT_MAX_EVENTS 256

typedef struct {
  int64_t value;
  int64_t enabled_ns; /* how long it should have been counted */
  int64_t running_ns; /* how long it was; less when events take turns on the hardware */
} Count;

static inline Count count_plus(Count a, Count b) {
  return (Count){a.value + b.value, a.enabled_ns + b.enabled_ns, a.running_ns + b.running_ns};
}

static inline Count count_minus(Count a, Count b) {
  return (Count){a.value - b.value, a.enabled_ns - b.enabled_ns, a.running_ns - b.running_ns};
}

/* 0 to 1. An event that was never enabled, as on a sleeping thread, missed nothing. */
static inline double count_coverage(Count count) {
  if (count.running_ns >= count.enabled_ns) return 1;
  return count.running_ns > 0 ? (double)count.running_ns / (double)count.enabled_ns : 0;
}

#endif
