/* Chooses the tracer's clock, and calibrates it against the monotonic clock. */
#include "trace/ticks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

/* A tick's length is measured over at least this long. */
#define MIN_CALIBRATION_NS 200000

TickSource tick_source;

#if defined(__x86_64__)
/* The TSC is the time stamp counter of x86. An invariant one ticks at a constant rate, whatever the
 * CPU's speed. */
#define CLOCKSOURCE_DIRECTORY "/sys/devices/system/clocksource/clocksource0/"
#define CPUID_POWER_MANAGEMENT 0x80000007
#define INVARIANT_TSC (1U << 8)

/* Returns whether "tsc" is one of the words on a file's first line. */
static bool lists_tsc(const char *path) {
  char line[256] = " "; /* The first word needs a space before it too. */
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool has_line = fgets(line + 1, sizeof line - 1, file) != NULL;
  (void)fclose(file);
  return has_line && (strstr(line, " tsc ") || strstr(line, " tsc\n"));
}

static bool tsc_is_invariant(void) {
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(CPUID_POWER_MANAGEMENT, &eax, &ebx, &ecx, &edx)) return false;
  return (edx & INVARIANT_TSC) != 0;
}

/* The kernel drops the TSC from its list of clocks when it has seen CPUs disagree. */
static bool counter_is_steady(void) {
  if (tsc_is_invariant()) return lists_tsc(CLOCKSOURCE_DIRECTORY "available_clocksource");
  return lists_tsc(CLOCKSOURCE_DIRECTORY "current_clocksource");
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

/* Reads the ticks and the monotonic clock at one moment. It keeps the quickest of a few tries,
 * which is the least likely to have been interrupted. */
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
  bool wants_monotonic = choice && strcmp(choice, "monotonic") == 0;
  tick_source.from_cpu = !wants_monotonic && counter_is_steady();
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
  } while (now_ns < tick_source.origin_ns + MIN_CALIBRATION_NS);
  return (double)(now_ns - tick_source.origin_ns) / (double)ticks;
}
