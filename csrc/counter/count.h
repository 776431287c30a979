/* Defines the total of one event, with the two times that tell how much of it was counted.
 *
 * A CPU has only a few hardware counters. If more events are asked for, the kernel lets them take
 * turns, and each is counted only part of the time. That share is the count's coverage. To scale a
 * count is to divide it by its coverage, which estimates the count for the whole time. */
#ifndef LUAPERF_COUNTER_COUNT_H
#define LUAPERF_COUNTER_COUNT_H

#include <stdbool.h>
#include <stdint.h>

/* One handle counts at most this many events. */
#define COUNT_MAX_EVENTS 256

typedef struct {
  int64_t value;
  int64_t enabled_ns; /* How long the event should have been counted. */
  int64_t running_ns; /* How long it was. This is less when events share the hardware. */
} Count;

static inline Count count_plus(Count a, Count b) {
  return (Count){a.value + b.value, a.enabled_ns + b.enabled_ns, a.running_ns + b.running_ns};
}

static inline Count count_minus(Count a, Count b) {
  return (Count){a.value - b.value, a.enabled_ns - b.enabled_ns, a.running_ns - b.running_ns};
}

/* Returns the total with a moment added in which the event should have been counted and was not.
 * A source that has no times of its own uses this to say that its count is lost. */
static inline Count count_mark_lost(Count count) {
  count.enabled_ns++;
  return count;
}

/* Returns whether the event went uncounted for some of the time. */
static inline bool count_is_partial(Count count) {
  return count.running_ns < count.enabled_ns;
}

/* Returns the share of the time in which the event was counted, from 0 to 1. An event that was
 * never enabled, as on a sleeping thread, missed nothing. */
static inline double count_coverage(Count count) {
  if (!count_is_partial(count)) return 1;
  return count.running_ns > 0 ? (double)count.running_ns / (double)count.enabled_ns : 0;
}

#endif
