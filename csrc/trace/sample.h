/* Reads gauges, which are the performance counters that a tracer attaches to zones. A sample has
 * one reading of each gauge, and a zone gets a sample at both of its ends. */
#ifndef LUAPERF_TRACE_SAMPLE_H
#define LUAPERF_TRACE_SAMPLE_H

#include "counter/set.h"

#define SAMPLE_MAX 17

/* The kinds before GAUGE_KERNEL need no permission. Those after it come from the Lua VM. */
typedef enum {
  GAUGE_CPU_TIME,
  GAUGE_FAULTS,
  GAUGE_SWITCHES,
  GAUGE_SYSTEM_TIME,
  GAUGE_KERNEL,
  GAUGE_ALLOCATIONS,
  GAUGE_BYTES,
  GAUGE_COLLECTIONS,
  GAUGE_FREED,
  GAUGE_COMPILER_TIME,
  GAUGE_KINDS,
} GaugeKind;

typedef struct {
  const char *name;
  GaugeKind kind;
  struct perf_event_attr attr; /* Only a GAUGE_KERNEL has this. */
} Gauge;

typedef struct {
  int64_t value;
  /* This changes whenever part of the count is lost. It is -1 if the gauge could not be read. */
  int64_t generation;
} GaugeReading;

/* Opens and starts the kernel's gauges on the calling thread. Returns a bit for each that works. */
unsigned sample_open(CounterSet *set, const Gauge *gauges, int count);

/* Fills `readings` with one for each gauge. `opened` is the result of sample_open. `vm` has the Lua
 * VM's readings, indexed by kind, or is NULL. */
void sample_take(const CounterSet *set, unsigned opened, const Gauge *gauges, int count,
                 const GaugeReading *vm, GaugeReading *readings);

/* Returns whether the difference of two readings is a true count. */
static inline bool readings_are_comparable(GaugeReading begin, GaugeReading end) {
  return begin.generation >= 0 && begin.generation == end.generation;
}

#endif
