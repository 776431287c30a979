/* Defines the handle that perf.counters returns. setup.c builds it, counters.c starts, stops and
 * reads it, and loop.c reads it around a batch of calls.
 *
 * A slot holds the count of one event, such as cycles. A Reading is the Lua table of counts by
 * event name that the handle's read method returns. The meter (agent/vm/meter.h) counts the
 * lua.* events, which happen in the Lua state itself. */
#ifndef LUAPERF_AGENT_COUNTERS_COUNTERS_H
#define LUAPERF_AGENT_COUNTERS_COUNTERS_H

#include "agent/bind.h"
#include "agent/vm/meter.h"
#include "counter/set.h"

#define COUNTERS_TYPE "luaperf.Counters"

/* Where a slot's count comes from. This enum continues VmKind: a source below
 * SOURCE_SWITCHES is a VmKind, and names a lua.* event. */
enum {
  SOURCE_SWITCHES = VM_KINDS, /* Context switches, from getrusage. */
  SOURCE_KERNEL,              /* The members of the handle's CounterSet. */
  SOURCE_NONE,                /* The event could not be opened. */
};

/* The handle's user values. */
enum {
  VALUE_MAKE_READING = 1,  /* The Lua function that turns a table into a Reading. */
  VALUE_READING_METATABLE, /* This keeps Counters.reading_metatable alive. */
  VALUE_FIRST_NAME,        /* The names of the slots follow, in order. */
};

enum { NO_WATCH = -1 };

/* A round is the time from one start to the next stop. */
typedef struct {
  int source;       /* A VmKind, or one of the SOURCE_ values. */
  const char *name; /* A user value keeps this alive. */
  Count baseline;   /* The total at the last reset. The kernel's own reset misses ended children. */
  /* These two are only for a source that cannot be stopped: a lua.* event, or SOURCE_SWITCHES. */
  Count finished_rounds; /* The sum of the counts of the rounds that have ended. */
  Count round_start;     /* The source's total when the current round began. */
} Slot;

typedef struct {
  CounterSet set;
  VmMeter *meter;
  unsigned vm_kinds;             /* Has a bit for each VmKind that a slot uses. */
  const void *reading_metatable; /* The metatable of the Reading that was filled last. */
  pid_t owner;                   /* The process that opened the handle. */
  pthread_t thread;              /* The thread that opened the handle. */
  int peak_watch;                /* The meter's watch for lua.peak, or NO_WATCH. */
  int64_t peak_of_rounds; /* The highest lua.peak of the rounds that ended since the reset. */
  bool open;
  bool running;
  bool ever_partial; /* Whether some Reading may hold a coverage below 1. */
  int size;
  Slot slots[];
} Counters;

/* Returns the handle at `index`. Raises if the value is not a handle, or is closed. */
Counters *counters_check(lua_State *L, int index);

/* Fills `totals` with each slot's total since the handle was opened. lua.peak is no sum, so its
 * figure is the one since counters_restart_peak. Returns 0 or an errno. */
int counters_sample(lua_State *L, Counters *counters, Count *totals);

/* Sets lua.peak to 0, and measures it from the heap's present level. */
void counters_restart_peak(Counters *counters);

/* Stores each count under its event's name in the table at index `reading`. Unless `coverage` is 0,
 * a count that was taken only part of the time is scaled up, and the table at that index gets the
 * share of the time. */
void counters_store(lua_State *L, const Counters *counters, const Count *counts, int reading,
                    int coverage);

#endif
