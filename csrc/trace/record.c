#include "trace/record.h"

#define SAMPLE_WORDS (1 + SAMPLE_MAX * sizeof(Level) / sizeof(uint64_t))

static void add_track(Ring *ring) {
  ring_reserve(ring, 1);
  ring_add(ring, ring->track << TAG_BITS | TAG_TRACK);
}

void record_on(Lane *lane, Stack *stack, void *owner) {
  lane->stack = stack;
  lane->owner = owner;
  if (lane->ring.track == stack->track) return;
  lane->ring.track = stack->track;
  lane->switches++;
  add_track(&lane->ring);
}

static bool equal(Text a, Text b) {
  return a.size == b.size && same_bytes(a.bytes, b.bytes, a.size);
}

static unsigned flags_of(const TracerOptions *options, Text name) {
  bool counting = options->gauge_count > 0;
  unsigned flags =
      (counting || options->budget_ns > 0) && equal(name, options->frame) ? MARK_FRAME : 0;
  for (int i = 0; counting && i < options->chosen_count; i++) {
    if (equal(name, options->chosen[i])) flags |= MARK_COUNTED;
  }
  return flags;
}

static uint64_t intern(Lane *lane, Text name) {
  if (!name.bytes) return 0;
  if (name.size > TRACE_MAX_NAME) name.size = TRACE_MAX_NAME;
  uint64_t offset = ring_find_name(&lane->ring, name);
  return offset ? offset : ring_add_name(&lane->ring, name, flags_of(&lane->tracer->options, name));
}

static size_t room_for(Text text) {
  return blob_words(text.size < TRACE_MAX_NAME ? text.size : TRACE_MAX_NAME);
}

/* Makes room for a whole event, and returns the offsets of its first three blobs. */
static uint64_t add_label(Lane *lane, const Label *label) {
  Ring *ring = &lane->ring;
  size_t blobs = room_for(label->name) + room_for(label->category) + blob_words(label->args.size) +
                 blob_words(label->id.size);
  ring_reserve(ring, blobs + SAMPLE_WORDS + 2);
  uint64_t offsets = intern(lane, label->name);
  offsets |= intern(lane, label->category) << 16;
  return offsets | (label->args.bytes ? ring_add_blob(ring, label->args, 0) << 32 : 0);
}

static void add_event(Ring *ring, Tag tag, uint64_t ticks, uint64_t offsets) {
  ring->events++;
  ring_add(ring, ticks << TAG_BITS | tag);
  ring_add(ring, offsets);
  ring_publish(ring, ticks);
}

void record_event(Lane *lane, Tag tag, const Label *label) {
  uint64_t offsets = add_label(lane, label);
  if (label->id.bytes) offsets |= ring_add_blob(&lane->ring, label->id, 0) << 48;
  add_event(&lane->ring, tag, ticks_now(), offsets);
}

static uint64_t add_sample(Lane *lane) {
  const TracerOptions *options = &lane->tracer->options;
  Level vm[GAUGE_KINDS];
  Level levels[SAMPLE_MAX];
  bool in_lua = options->read_vm && lane->owner && options->read_vm(lane->owner, vm);
  sample_take(&lane->counters, lane->counters_opened, options->gauges, options->gauge_count,
              in_lua ? vm : NULL, levels);
  return ring_add_blob(&lane->ring,
                       (Text){(const char *)levels, options->gauge_count * sizeof(Level)}, 0);
}

/* The flight recorder holds a frame back from readers until it has outlasted the budget. */

static bool is_held_frame(const Lane *lane, uint64_t depth) {
  return lane->ring.publish_from != 0 && lane->frame.track == lane->stack->track &&
         lane->frame.depth == depth;
}

static void hold_frame(Lane *lane, uint64_t ticks) {
  Ring *ring = &lane->ring;
  if (ring->publish_from != 0) {
    if (lane->frame.track == lane->stack->track || ticks < ring->publish_from)
      return;                  /* one inside another */
    ring_publish(ring, ticks); /* the last was abandoned in its coroutine */
  }
  ring->publish_from = ticks + lane->tracer->options.budget_ticks;
  lane->frame.gap &= lane->frame.rewound_to == ring->published;
  lane->frame.number++;
  lane->frame.track = lane->stack->track;
  lane->frame.depth = lane->stack->depth;
  ring->events_held_at = ring->events;
  lane->frame.switches = lane->switches;
}

/* What is written after a rewind stays unpublished, so that quick frames leave nothing behind. */
static void judge_frame(Lane *lane, uint64_t ticks) {
  Ring *ring = &lane->ring;
  bool discard = ticks < ring->publish_from && ring_rewind(ring);
  ring->publish_from = 0;
  if (!discard) {
    ring_publish(ring, ticks);
    return;
  }
  lane->tracer->discarded++;
  lane->frame.rewound_to = ring->published;
  lane->frame.gap |= lane->switches != lane->frame.switches;
  add_track(ring);
  ring_reserve(ring, 1);
  if (lane->frame.gap) ring_add(ring, TAG_GAP);
}

void record_begin_any(Lane *lane, const Label *label, unsigned marks) {
  const TracerOptions *options = &lane->tracer->options;
  Stack *stack = lane->stack;
  if (stack->depth >= TRACE_MAX_DEPTH) {
    stack->depth++;
    lane->tracer->lost++;
    return;
  }
  uint64_t offsets = add_label(lane, label);
  marks |= blob_flags(lane->ring.block + (offsets & UINT16_MAX));
  if (options->frame_level != 0 && options->frame_level != stack->depth + 1)
    marks &= ~(unsigned)MARK_FRAME;
  if ((marks & MARK_FRAME) && options->gauge_count > 0) marks |= MARK_COUNTED;
  /* The time first, and last at the end: then CPU time cannot exceed the zone's duration. */
  uint64_t ticks = ticks_now();
  if (marks & MARK_COUNTED) offsets |= add_sample(lane) << 48;
  if ((marks & MARK_FRAME) && options->budget_ns > 0) hold_frame(lane, ticks);
  stack->marks[stack->depth++] = (uint8_t)marks;
  add_event(&lane->ring, TAG_BEGIN, ticks, offsets);
}

__attribute__((noinline)) void record_begin_named(Lane *lane, Text name, unsigned marks) {
  record_begin_any(lane, &(Label){.name = name}, marks);
}

void record_end_any(Lane *lane, Tag tag) {
  Ring *ring = &lane->ring;
  uint64_t depth = --lane->stack->depth;
  if (depth >= TRACE_MAX_DEPTH) return;
  ring_reserve(ring, SAMPLE_WORDS + 3);
  if (is_held_frame(lane, depth)) ring_add(ring, lane->frame.number << TAG_BITS | TAG_NUMBER);
  if (lane->stack->marks[depth] & MARK_COUNTED)
    ring_add(ring, add_sample(lane) << TAG_BITS | TAG_SAMPLE);
  uint64_t ticks = ticks_now();
  ring_add(ring, ticks << TAG_BITS | tag);
  if (is_held_frame(lane, depth)) {
    judge_frame(lane, ticks);
  } else {
    ring_publish(ring, ticks);
  }
}

void record_close_any(Lane *lane, uint64_t depth, Tag tag) {
  Stack *stack = lane->stack;
  if (depth >= TRACE_MAX_DEPTH) { /* all deeper scopes share one depth */
    stack->depth -= stack->depth > TRACE_MAX_DEPTH;
    return;
  }
  if (stack->depth > TRACE_MAX_DEPTH) stack->depth = TRACE_MAX_DEPTH;
  while (stack->depth > depth + 1) record_end_any(lane, TAG_END_UNCLOSED);
  if (stack->depth > depth) record_end_any(lane, tag);
}
