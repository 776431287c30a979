/* The counters that a tracer attaches to zones, read at both ends. */
#ifndef LUAPERF_TRACE_SAMPLE_H
#define LUAPERF_TRACE_SAMPLE_H

#include "counter/set.h"

#define SAMPLE_MAX 16

/* The first four need no permission. */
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
  GAUGE_KINDS,
} GaugeKind;

typedef struct {
  const char *name;
  GaugeKind kind;
  struct perf_event_attr attr; /* for GAUGE_KERNEL */
} Gauge;

typedef struct {
  int64_t value;
  int64_t breaks; /* changes whenever part of the count is lost; -1 if it could not be read */
} Level;

/* Opens and starts the kernel's gauges on the calling thread. Returns a bit for each that works. */
unsigned sample_open(CounterSet *set, const Gauge *gauges, int count);

/* `vm`, indexed by kind, has the Lua VM's figures. */
void sample_take(const CounterSet *set, unsigned opened, const Gauge *gauges, int count,
                 const Level *vm, Level *levels);

static inline bool level_follows(Level begin, Level end) {
  return begin.breaks >= 0 && begin.breaks == end.breaks;
}

#endif
