/* Writing events into the calling thread's lane. What a plain zone needs is inline. */
#ifndef LUAPERF_TRACE_RECORD_H
#define LUAPERF_TRACE_RECORD_H

#include "trace/ticks.h"
#include "trace/tracer.h"

/* Longer names, categories and ids are cut. */
#define TRACE_MAX_NAME 4096

/* Of an open zone. The first two are also the flags of a name's blob. */
enum { MARK_COUNTED = 1, MARK_FRAME = 2, MARK_SCOPED = 4 };

/* A Text with NULL bytes is absent. */
typedef struct {
  Text name;
  Text category;
  Text args; /* as in trace/args.h */
  Text id;   /* one value, in the same encoding */
} Label;

/* Makes `stack` the one that the lane's next records belong to. */
void record_on(Lane *lane, Stack *stack, void *owner);

/* An instant, a counter, or one end of an async span. */
void record_event(Lane *lane, Tag tag, const Label *label);

/* `marks` is 0 or MARK_SCOPED; only record_close ends a scoped zone. */
void record_begin_any(Lane *lane, const Label *label, unsigned marks);
void record_begin_named(Lane *lane, Text name, unsigned marks);
void record_end_any(Lane *lane, Tag tag);

/* Ends the zone that began at `depth`, and first those in it that were left open. */
void record_close_any(Lane *lane, uint64_t depth, Tag tag);

TRACE_INLINE void record_begin(Lane *lane, Text name, unsigned marks) {
  Ring *ring = &lane->ring;
  Stack *stack = lane->stack;
  uint64_t offset = ring_find_name(ring, name);
  if (__builtin_expect(!offset || blob_flags(ring->block + offset) ||
                           ring->used + 2 >= BLOCK_WORDS || stack->depth >= TRACE_MAX_DEPTH,
                       false)) {
    record_begin_named(lane, name, marks);
    return;
  }
  stack->marks[stack->depth++] = (uint8_t)marks;
  ring->events++;
  uint64_t *words = ring->block + ring->used;
  ring->used += 2;
  uint64_t ticks = ticks_now();
  __atomic_store_n(words, ticks << TAG_BITS | TAG_BEGIN, __ATOMIC_RELEASE);
  __atomic_store_n(words + 1, offset, __ATOMIC_RELEASE);
  ring_publish(ring, ticks);
}

/* False, having done nothing, unless the innermost zone has exactly these marks. */
TRACE_INLINE bool record_end_plain(Lane *lane, unsigned marks) {
  Ring *ring = &lane->ring;
  Stack *stack = lane->stack;
  uint64_t top = stack->depth - 1;
  if (top >= TRACE_MAX_DEPTH || stack->marks[top] != marks || ring->used + 1 >= BLOCK_WORDS)
    return false;
  uint64_t ticks = ticks_now();
  stack->depth = top;
  ring_add(ring, ticks << TAG_BITS | TAG_END);
  ring_publish(ring, ticks);
  return true;
}

/* With no zone to end, or only a scoped one, it does nothing. */
TRACE_INLINE void record_leave(Lane *lane) {
  if (record_end_plain(lane, 0)) return;
  uint64_t depth = lane->stack->depth;
  if (depth > TRACE_MAX_DEPTH || (depth > 0 && !(lane->stack->marks[depth - 1] & MARK_SCOPED)))
    record_end_any(lane, TAG_END);
}

TRACE_INLINE void record_close(Lane *lane, uint64_t depth, Tag tag) {
  if (tag != TAG_END || lane->stack->depth != depth + 1 || !record_end_plain(lane, MARK_SCOPED))
    record_close_any(lane, depth, tag);
}

#endif
