/* Makes a tracer's lanes, and tells a reader how much of one is there while its thread writes. */
#ifndef LUAPERF_TRACE_LANE_H
#define LUAPERF_TRACE_LANE_H

#include "trace/tracer.h"

/* Gives the calling thread, whose serial number is `thread`, a new lane or that of a thread that
 * has ended. Returns NULL if there is neither. The caller must hold the global lock. */
Lane *lane_claim(Tracer *tracer, uint64_t thread);

/* Brings the calling thread's lane up to date with what other threads have done to its tracer. */
void lane_catch_up(Lane *lane);

void lane_free(Lane *lane);

/* What a lane had published at one moment. An event's ordinal is the count of those before it. */
typedef struct {
  uint64_t position;   /* The end of the published records in the ring. */
  uint64_t events;     /* The count of events up to that position. */
  uint64_t first_kept; /* The ordinal of the oldest event that is both wanted and still there. */
  uint64_t cleared;    /* The events before this ordinal have been cleared. */
} LaneBounds;

/* Returns the lane's bounds at this moment. `scratch` must have room for BLOCK_WORDS. */
LaneBounds lane_bounds(const Lane *lane, uint64_t *scratch);

/* Returns the time at which a reader takes the zones that are still open to end. */
static inline uint64_t tracer_end_ticks(const Tracer *tracer) {
  return tracer->enabled ? ticks_now() : tracer->stopped_at;
}

#endif
