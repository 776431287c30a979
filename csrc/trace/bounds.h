/* Tells a reader which part of a lane is there to read, while the lane's thread goes on writing.
 *
 * A lane is one thread's buffer of events. Its thread publishes records to let readers see them. */
#ifndef LUAPERF_TRACE_BOUNDS_H
#define LUAPERF_TRACE_BOUNDS_H

#include "trace/record.h"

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
