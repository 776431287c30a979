/* The external perf, as the timing loop sees it. */
#ifndef LUAPERF_BIND_PERF_STAT_H
#define LUAPERF_BIND_PERF_STAT_H

#include "bind/bind.h"

/* Switches the perf at `index`, unless that is nil. Raises if it fails. */
void bind_perf_stat_switch(lua_State *L, int index, bool on);

#endif
