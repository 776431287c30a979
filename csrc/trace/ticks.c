#include "trace/ticks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#define SHORTEST_BASE_NS 200000

TickSource tick_source;

#if defined(__x86_64__)
static bool lists_tsc(const char *path) {
  char line[256] = " ";
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool found =
      fgets(line + 1, sizeof line - 1, file) && (strstr(line, " tsc ") || strstr(line, " tsc\n"));
  (void)fclose(file);
  return found;
}

/* The kernel drops the TSC from its list when it has seen CPUs disagree. */
static bool counter_is_steady(void) {
  unsigned words[4];
  bool invariant =
      __get_cpuid(0x80000007, &words[0], &words[1], &words[2], &words[3]) && (words[3] >> 8 & 1);
  return lists_tsc(invariant ? "/sys/devices/system/clocksource/clocksource0/available_clocksource"
                             : "/sys/devices/system/clocksource/clocksource0/current_clocksource");
}
#elif defined(__aarch64__)
static bool counter_is_steady(void) {
  return true;
}
#else
static bool counter_is_steady(void) {
  return false;
}
#endif

/* Both clocks at one moment: of a few tries, the one that nothing came between. */
static uint64_t read_both(int64_t *now_ns) {
  uint64_t best = 0;
  uint64_t narrowest = UINT64_MAX;
  for (int i = 0; i < 5; i++) {
    uint64_t before = ticks_now();
    int64_t ns = clock_now_ns();
    uint64_t width = ticks_now() - before;
    if (i == 0 || width < narrowest) {
      narrowest = width;
      best = before + width / 2;
      *now_ns = ns;
    }
  }
  return best;
}

void ticks_start(void) {
  const char *choice = getenv("LUAPERF_CLOCK");
  tick_source.from_cpu = !(choice && strcmp(choice, "monotonic") == 0) && counter_is_steady();
  int64_t now_ns = 0;
  tick_source.origin = read_both(&now_ns);
  tick_source.origin_ns = now_ns;
}

double ticks_length_ns(void) {
  if (!tick_source.from_cpu) return 1;
  int64_t now_ns = 0;
  uint64_t ticks;
  do {
    ticks = read_both(&now_ns);
  } while (now_ns < tick_source.origin_ns + SHORTEST_BASE_NS);
  return (double)(now_ns - tick_source.origin_ns) / (double)ticks;
}
