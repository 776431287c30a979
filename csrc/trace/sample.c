#include "trace/sample.h"

#include <sys/resource.h>

#include "os/clock.h"
#include "os/self.h"

unsigned sample_open(CounterSet *set, const Gauge *gauges, int count) {
  unsigned opened = 0;
  for (int i = 0; i < count; i++) {
    CounterRequest request = {.attr = gauges[i].attr, .cpu = -1, .slot = i};
    if (gauges[i].kind == GAUGE_KERNEL && counter_set_add(set, set->size, &request) == 0)
      opened |= 1U << i;
  }
  counter_set_map(set);
  return counter_set_enable(set) == 0 ? opened : 0;
}

void sample_take(const CounterSet *set, unsigned opened, const Gauge *gauges, int count,
                 const Level *vm, Level *levels) {
  Count counts[SAMPLE_MAX] = {{0}};
  pid_t pid =
      self_pid(); /* a fork starts the thread's own figures again, and leaves the counters behind */
  if (opened && (set->mapper != pid || counter_set_read(set, counts) != 0)) opened = 0;
  struct rusage usage = {.ru_minflt = -1};
  for (int i = 0; i < count; i++) {
    GaugeKind kind = gauges[i].kind;
    if (kind >= GAUGE_FAULTS && kind <= GAUGE_SYSTEM_TIME && usage.ru_minflt < 0)
      getrusage(RUSAGE_THREAD, &usage);
    if (kind == GAUGE_CPU_TIME) {
      levels[i] = (Level){clock_read_ns(CLOCK_THREAD_CPUTIME_ID), pid};
    } else if (kind == GAUGE_FAULTS) {
      levels[i] = (Level){usage.ru_minflt + usage.ru_majflt, pid};
    } else if (kind == GAUGE_SWITCHES) {
      levels[i] = (Level){usage.ru_nvcsw + usage.ru_nivcsw, pid};
    } else if (kind == GAUGE_SYSTEM_TIME) {
      levels[i] =
          (Level){usage.ru_stime.tv_sec * NS_PER_SECOND + usage.ru_stime.tv_usec * 1000, pid};
    } else if (kind == GAUGE_KERNEL) {
      levels[i] = (Level){counts[i].value,
                          opened >> i & 1 ? counts[i].enabled_ns - counts[i].running_ns : -1};
    } else {
      levels[i] = vm ? vm[kind] : (Level){.breaks = -1};
    }
  }
}
