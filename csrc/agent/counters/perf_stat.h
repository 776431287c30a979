/* Lets the timing loop switch an external `perf stat` on and off. */
#ifndef LUAPERF_AGENT_COUNTERS_PERF_STAT_H
#define LUAPERF_AGENT_COUNTERS_PERF_STAT_H

#include "agent/bind.h"

/* Switches the luaperf.PerfStat at `index`, and raises if that fails. Does nothing for nil. */
void bind_perf_stat_switch(lua_State *L, int index, bool on);

#endif
