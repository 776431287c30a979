/* The handle that perf.counters returns, as the timing loop sees it. */
#ifndef LUAPERF_BIND_COUNTERS_H
#define LUAPERF_BIND_COUNTERS_H

#include "bind/bind.h"
#include "bind/vm/meter.h"
#include "counter/set.h"

/* Where a slot's figure comes from. The first values are the VmKinds. */
enum { SOURCE_SWITCHES = VM_KINDS, SOURCE_KERNEL, SOURCE_NONE };

typedef struct {
  int source;
  const char *name; /* kept alive by a user value */
  Count baseline;   /* the total at the last reset; the kernel's own reset misses exited children */
  /* For the sources that cannot be stopped: */
  Count held;    /* the sum of the finished start/stop rounds */
  Count started; /* the source's figure when this round began */
} Slot;

typedef struct {
  CounterSet set;
  VmMeter *meter;
  unsigned vm_kinds;
  const void *ready; /* the metatable of the Reading that was filled last */
  pid_t owner;
  pthread_t thread;
  bool open;
  bool running;
  bool ever_partial; /* some Reading may hold a coverage below 1 */
  int size;
  Slot slots[];
} Counters;

/* Raises unless the value at `index` is an open handle. */
Counters *counters_check(lua_State *L, int index);

/* Each slot's total since the handle was opened. */
int counters_sample(lua_State *L, Counters *counters, Count *totals);

/* Sets reading[name] for each event, scaled up if it was counted only part of the time. Unless
 * `coverage` is 0, that table gets each share below 1. */
void counters_store(lua_State *L, const Counters *counters, const Count *counts, int reading,
                    int coverage);

#endif
