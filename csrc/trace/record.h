/* Writes events into the calling thread's lane. The path of an ordinary zone, which has a name and
 * nothing else, is inline. The functions that end in _any handle every other case. */
#ifndef LUAPERF_TRACE_RECORD_H
#define LUAPERF_TRACE_RECORD_H

#include "trace/args.h"
#include "trace/ticks.h"
#include "trace/tracer.h"

/* Longer names, categories and ids are cut. */
#define TRACE_MAX_NAME 4096

/* The most words that the blob of a sample takes. */
#define SAMPLE_WORDS (1 + SAMPLE_MAX * sizeof(GaugeReading) / sizeof(uint64_t))

/* The name of a zone of `luaperf trace --calls`, until the tool replaces it with a label. */
typedef struct {
  uint32_t mark;     /* CALL_MARK, which no text starts with. */
  uint32_t function; /* Its number in the process's store, or 0 if that was full. */
} CallName;

#define CALL_MARK 0xFF0000FFU

/* The flags of an open zone. A name's blob stores the first two, which depend only on the name. */
enum {
  MARK_COUNTED = 1, /* The zone gets the gauges. */
  MARK_FRAME = 2,   /* The zone is a frame. */
  MARK_SCOPED = 4,  /* Only record_close ends the zone, and record_leave does not. */
};

/* What the caller says about an event. A Text whose bytes are NULL is absent. */
typedef struct {
  Text name;
  Text category;
  Text args; /* They are encoded as in trace/args.h. */
  Text id;   /* It is one item in the same encoding. */
} Label;

/* Makes `stack` the one that the lane's next records belong to. `owner` is the stack's coroutine,
 * or NULL for C code. */
void record_use_stack(Lane *lane, ZoneStack *stack, void *owner);

/* Records that the coroutine of the current stack was suspended or resumed. */
void record_switch(Lane *lane, Switch kind);

/* Adds an event's record, with the label's id as its extra blob. */
void record_event_at(Lane *lane, Tag tag, const Label *label, uint64_t ticks);

/* Records an instant, a counter, or one end of an async span. */
static inline void record_event(Lane *lane, Tag tag, const Label *label) {
  record_event_at(lane, tag, label, ticks_now());
}

/* Records a counter, whose value replaces the label's arguments. A value that is not finite counts
 * as dropped. */
void record_counter(Lane *lane, Label *label, Arg value);

/* Returns whether a zone that began now would be recorded. One that would be too deep is counted as
 * dropped. */
static inline bool record_has_depth_left(Lane *lane) {
  bool is_too_deep = lane->stack->depth >= TRACE_MAX_DEPTH;
  if (is_too_deep) lane->tracer->status->lost++;
  return !is_too_deep;
}

/* Both begin a zone. It gets `marks`, and those of its name. */
void record_begin_any(Lane *lane, const Label *label, unsigned marks);
void record_begin_named(Lane *lane, Text name, unsigned marks);

/* Ends the innermost zone, which must exist. */
void record_end_any(Lane *lane, Tag tag);

/* Ends the zone that began at `depth`, and first those in it that were left open. */
void record_close_any(Lane *lane, uint64_t depth, Tag tag);

/* Ends the zone that began at `depth` and those in it, which an error left at an unknown time. */
void record_abandon(Lane *lane, uint64_t depth);

/* Begins a zone that has only a name. `marks` is 0 or MARK_SCOPED. */
TRACE_INLINE void record_begin(Lane *lane, Text name, unsigned marks) {
  Ring *ring = &lane->ring;
  ZoneStack *stack = lane->stack;
  uint64_t offset = ring_find_name(ring, name);
  /* A new name, a name with flags, a full block and a full stack all need the general path. */
  if (TRACE_UNLIKELY(!offset || blob_flags(ring->block + offset) ||
                     !ring_has_room(ring, EVENT_WORDS) || stack->depth >= TRACE_MAX_DEPTH)) {
    record_begin_named(lane, name, marks);
    return;
  }
  stack->marks[stack->depth++] = (uint8_t)marks;
  ring->events++;
  uint64_t *words = ring->block + ring->used;
  ring->used += EVENT_WORDS;
  uint64_t ticks = ticks_now();
  __atomic_store_n(words, record_word(TAG_BEGIN, ticks), __ATOMIC_RELEASE);
  __atomic_store_n(words + 1, offset, __ATOMIC_RELEASE);
  ring_publish(ring, ticks);
}

/* Ends the innermost zone if it has exactly these marks and the block has room. Otherwise it does
 * nothing and returns false. */
TRACE_INLINE bool record_try_end(Lane *lane, unsigned marks) {
  Ring *ring = &lane->ring;
  ZoneStack *stack = lane->stack;
  uint64_t top = stack->depth - 1; /* For an empty stack, this wraps to above the maximum. */
  if (top >= TRACE_MAX_DEPTH || stack->marks[top] != marks || !ring_has_room(ring, 1)) return false;
  uint64_t ticks = ticks_now();
  stack->depth = top;
  ring_add(ring, record_word(TAG_END, ticks));
  ring_publish(ring, ticks);
  return true;
}

/* Ends the innermost zone. It does nothing if there is none, or if that one is scoped. */
TRACE_INLINE void record_leave(Lane *lane) {
  if (record_try_end(lane, 0)) return;
  uint64_t depth = lane->stack->depth;
  if (depth == 0) return;
  bool is_scoped = depth <= TRACE_MAX_DEPTH && (lane->stack->marks[depth - 1] & MARK_SCOPED);
  if (!is_scoped) record_end_any(lane, TAG_END);
}

/* Does what record_close_any does, but inline when the innermost zone ends normally. */
TRACE_INLINE void record_close(Lane *lane, uint64_t depth, Tag tag) {
  if (TRACE_LIKELY(tag == TAG_END && lane->stack->depth == depth + 1)) {
    if (record_try_end(lane, MARK_SCOPED)) return;
  }
  record_close_any(lane, depth, tag);
}

#endif
