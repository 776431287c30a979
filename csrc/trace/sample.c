/* Opens and reads the gauges of the calling thread. */
#include "trace/sample.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/self.h"

unsigned sample_open(CounterSet *set, const Gauge *gauges, int count) {
  unsigned opened = 0;
  for (int i = 0; i < count; i++) {
    if (gauges[i].kind != GAUGE_KERNEL) continue;
    CounterRequest request = {.attr = gauges[i].attr, .cpu = -1, .slot = i};
    int error = counter_set_add(set, set->size, &request);
    if (!error) opened |= 1U << i;
  }
  counter_set_map(set);
  return counter_set_enable(set) == 0 ? opened : 0;
}

static bool comes_from_rusage(GaugeKind kind) {
  return kind >= GAUGE_FAULTS && kind <= GAUGE_SYSTEM_TIME;
}

static int64_t rusage_value(const struct rusage *usage, GaugeKind kind) {
  if (kind == GAUGE_FAULTS) return usage->ru_minflt + usage->ru_majflt;
  if (kind == GAUGE_SWITCHES) return usage->ru_nvcsw + usage->ru_nivcsw;
  return usage->ru_stime.tv_sec * NS_PER_SECOND + usage->ru_stime.tv_usec * 1000;
}

void sample_take(const CounterSet *set, unsigned opened, const Gauge *gauges, int count,
                 const GaugeReading *vm, GaugeReading *readings) {
  Count counts[SAMPLE_MAX] = {{0}};
  /* A fork resets the thread's own figures, so the pid is their generation. The kernel's counters
   * stay with the parent. */
  pid_t pid = self_pid();
  if (set->mapper != pid || !counter_set_is_intact(set)) opened = 0;
  if (opened) {
    int error = counter_set_read(set, counts);
    if (error) opened = 0;
  }
  struct rusage usage = {.ru_minflt = -1}; /* It is read at most once, and only if needed. */
  for (int i = 0; i < count; i++) {
    GaugeKind kind = gauges[i].kind;
    if (kind == GAUGE_CPU_TIME) {
      readings[i] = (GaugeReading){clock_read_ns(CLOCK_THREAD_CPUTIME_ID), pid};
    } else if (comes_from_rusage(kind)) {
      if (usage.ru_minflt < 0) getrusage(RUSAGE_THREAD, &usage);
      readings[i] = (GaugeReading){rusage_value(&usage, kind), pid};
    } else if (kind == GAUGE_KERNEL && (opened & 1U << i)) {
      /* The kernel may pause a counter to give others a turn. This time then grows, and as the
       * reading's generation it shows that part of the count was lost. */
      int64_t not_counting_ns = counts[i].enabled_ns - counts[i].running_ns;
      readings[i] = (GaugeReading){counts[i].value, not_counting_ns};
    } else if (kind > GAUGE_KERNEL && vm) {
      readings[i] = vm[kind];
    } else {
      readings[i] = (GaugeReading){.generation = -1};
    }
  }
}
