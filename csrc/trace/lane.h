/* The life of a tracer's lanes. Only tracer.c and import.c use this.
 *
 * A lane is one thread's buffer of events in one tracer. */
#ifndef LUAPERF_TRACE_LANE_H
#define LUAPERF_TRACE_LANE_H

#include "trace/tracer.h"

/* Gives the calling thread, whose serial number is `thread`, a new lane or that of a thread that
 * has ended. Returns NULL if there is neither. The caller must hold the global lock. */
Lane *lane_claim(Tracer *tracer, uint64_t thread);

/* Brings the calling thread's lane up to date with what other threads have done to its tracer. */
void lane_catch_up(Lane *lane);

void lane_free(Lane *lane);

#endif
