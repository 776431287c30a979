/* The general paths of recording: new names, arguments, gauges, and frames with a budget. */
#include "trace/record.h"

static void add_track(Ring *ring) {
  ring_reserve(ring, 1);
  ring_add(ring, record_word(TAG_TRACK, ring->track));
}

void record_use_stack(Lane *lane, ZoneStack *stack, void *owner) {
  lane->stack = stack;
  lane->owner = owner;
  if (lane->ring.track == stack->track) return;
  lane->ring.track = stack->track;
  lane->switches++;
  add_track(&lane->ring);
}

void record_switch(Lane *lane, Switch kind) {
  Ring *ring = &lane->ring;
  ring_reserve(ring, 1);
  uint64_t ticks = ticks_now();
  ring_add(ring, record_word(TAG_SWITCH, (ticks & ~SWITCH_MASK) | kind));
  /* Outside a zone this waits for the next event, so that a discarded frame takes it along. */
  if (lane->stack->depth > 0) ring_publish(ring, ticks);
}

static bool equal(Text a, Text b) {
  return a.size == b.size && same_bytes(a.bytes, b.bytes, a.size);
}

/* Returns the marks that a zone gets because of its name. */
static unsigned marks_of_name(const TracerOptions *options, Text name) {
  bool has_gauges = options->gauge_count > 0;
  bool frames_matter = has_gauges || options->budget_ns > 0;
  unsigned marks = 0;
  if (frames_matter && equal(name, options->frame)) marks |= MARK_FRAME;
  if (!has_gauges) return marks;
  for (int i = 0; i < options->counted_zone_count; i++) {
    if (equal(name, options->counted_zones[i])) marks |= MARK_COUNTED;
  }
  return marks;
}

/* Returns the offset of a name in the current block, adding it if need be. An absent name has 0. */
static uint64_t intern(Lane *lane, Text name) {
  if (!name.bytes) return 0;
  if (name.size > TRACE_MAX_NAME) name.size = TRACE_MAX_NAME;
  uint64_t offset = ring_find_name(&lane->ring, name);
  if (offset) return offset;
  return ring_add_name(&lane->ring, name, marks_of_name(&lane->tracer->options, name));
}

static size_t name_words(Text name) {
  return blob_words(name.size < TRACE_MAX_NAME ? name.size : TRACE_MAX_NAME);
}

/* Makes room for a whole event, and returns the offsets of its name, category and arguments. */
static uint64_t add_label(Lane *lane, const Label *label) {
  Ring *ring = &lane->ring;
  size_t blobs = name_words(label->name) + name_words(label->category) +
                 blob_words(label->args.size) + blob_words(label->id.size);
  ring_reserve(ring, blobs + SAMPLE_WORDS + EVENT_WORDS);
  uint64_t offsets = intern(lane, label->name);
  offsets |= intern(lane, label->category) << CATEGORY_SHIFT;
  if (label->args.bytes) offsets |= ring_add_blob(ring, label->args, 0) << ARGS_SHIFT;
  return offsets;
}

static void add_event(Ring *ring, Tag tag, uint64_t ticks, uint64_t offsets) {
  ring->events++;
  ring_add(ring, record_word(tag, ticks));
  ring_add(ring, offsets);
  ring_publish(ring, ticks);
}

void record_event_at(Lane *lane, Tag tag, const Label *label, uint64_t ticks) {
  uint64_t offsets = add_label(lane, label);
  if (label->id.bytes) offsets |= ring_add_blob(&lane->ring, label->id, 0) << EXTRA_SHIFT;
  add_event(&lane->ring, tag, ticks, offsets);
}

void record_counter(Lane *lane, Label *label, Arg value) {
  Args args;
  if (args_of_counter(&args, value)) {
    label->args = args_text(&args);
    record_event(lane, TAG_COUNTER, label);
    label->args = (Text){0};
  } else {
    lane->tracer->status->lost++;
  }
}

/* Reads the gauges into a blob, and returns its offset. */
static uint64_t add_sample(Lane *lane) {
  const TracerOptions *options = &lane->tracer->options;
  GaugeReading vm[GAUGE_KINDS];
  GaugeReading readings[SAMPLE_MAX];
  bool has_vm = false;
  if (options->read_vm && lane->owner) has_vm = options->read_vm(lane->owner_record, vm);
  sample_take(&lane->counters, lane->counters_opened, options->gauges, options->gauge_count,
              has_vm ? vm : NULL, readings);
  Text sample = {(const char *)readings, options->gauge_count * sizeof(GaugeReading)};
  return ring_add_blob(&lane->ring, sample, 0);
}

/* Returns whether the current track's zone at `depth` is the frame that is being held back from
 * readers. A publish_from of 0 means that no frame is. */
static bool is_held_frame(const Lane *lane, uint64_t depth) {
  return lane->ring.publish_from != 0 && lane->frame.track == lane->stack->track &&
         lane->frame.depth == depth;
}

/* Holds the frame that begins now back from readers, until it has outlasted the budget. */
static void hold_frame(Lane *lane, uint64_t ticks) {
  Ring *ring = &lane->ring;
  if (ring->publish_from != 0) {
    bool is_nested = lane->frame.track == lane->stack->track || ticks < ring->publish_from;
    if (is_nested) return;
    /* The previous frame was abandoned in its coroutine, and is over the budget. */
    ring_publish(ring, ticks);
  }
  ring->publish_from = ticks + lane->tracer->options.budget_ticks;
  if (lane->frame.rewound_to != ring->published) lane->frame.gap = false;
  lane->frame.number++;
  lane->frame.track = lane->stack->track;
  lane->frame.depth = lane->stack->depth;
  ring->events_held_at = ring->events;
  lane->frame.switches = lane->switches;
}

/* Publishes the held frame, which ends now, or discards it if it was within the budget. What this
 * writes after a rewind stays unpublished, so that quick frames leave nothing behind. */
static void keep_or_discard_frame(Lane *lane, uint64_t ticks) {
  Ring *ring = &lane->ring;
  bool discarded = false;
  if (ticks < ring->publish_from) discarded = ring_rewind(ring);
  ring->publish_from = 0;
  if (!discarded) {
    ring_publish(ring, ticks);
    return;
  }
  lane->tracer->status->discarded++;
  lane->frame.rewound_to = ring->published;
  if (lane->switches != lane->frame.switches) lane->frame.gap = true;
  add_track(ring);
  ring_reserve(ring, 1);
  if (lane->frame.gap) ring_add(ring, TAG_GAP);
}

void record_begin_any(Lane *lane, const Label *label, unsigned marks) {
  const TracerOptions *options = &lane->tracer->options;
  ZoneStack *stack = lane->stack;
  if (stack->depth >= TRACE_MAX_DEPTH) {
    stack->depth++;
    lane->tracer->status->lost++;
    return;
  }
  uint64_t offsets = add_label(lane, label);
  marks |= blob_flags(lane->ring.block + (offsets & UINT16_MAX));
  bool at_frame_level = options->frame_level == 0 || options->frame_level == stack->depth + 1;
  if (!at_frame_level) marks &= ~(unsigned)MARK_FRAME;
  if ((marks & MARK_FRAME) && options->gauge_count > 0) marks |= MARK_COUNTED;
  /* The clock is read before the gauges here, and after them at the end of the zone. So the zone's
   * CPU time cannot exceed its duration. */
  uint64_t ticks = ticks_now();
  if (marks & MARK_COUNTED) offsets |= add_sample(lane) << EXTRA_SHIFT;
  if ((marks & MARK_FRAME) && options->budget_ns > 0) hold_frame(lane, ticks);
  stack->marks[stack->depth++] = (uint8_t)marks;
  add_event(&lane->ring, TAG_BEGIN, ticks, offsets);
}

/* This is never inlined, so that record_begin need not make room for a Label. */
__attribute__((noinline)) void record_begin_named(Lane *lane, Text name, unsigned marks) {
  record_begin_any(lane, &(Label){.name = name}, marks);
}

/* Ends the innermost zone. One that has ended before now gets neither a time nor gauges. */
TRACE_INLINE void end_zone(Lane *lane, Tag tag, bool ends_now) {
  Ring *ring = &lane->ring;
  lane->stack->depth--;
  uint64_t depth = lane->stack->depth;
  if (depth >= TRACE_MAX_DEPTH) return;
  ring_reserve(ring, SAMPLE_WORDS + 3); /* The 3 are TAG_NUMBER, TAG_SAMPLE and the end. */
  if (is_held_frame(lane, depth)) ring_add(ring, record_word(TAG_NUMBER, lane->frame.number));
  if (ends_now && (lane->stack->marks[depth] & MARK_COUNTED)) {
    uint64_t offset = add_sample(lane);
    ring_add(ring, record_word(TAG_SAMPLE, offset));
  }
  uint64_t ticks = ticks_now();
  ring_add(ring, record_word(tag, ends_now ? ticks : UNKNOWN_TICKS));
  if (is_held_frame(lane, depth)) {
    keep_or_discard_frame(lane, ticks);
  } else {
    ring_publish(ring, ticks);
  }
}

void record_end_any(Lane *lane, Tag tag) {
  end_zone(lane, tag, true);
}

void record_abandon(Lane *lane, uint64_t depth) {
  while (lane->stack->depth > depth) end_zone(lane, TAG_END_ERROR, false);
}

void record_close_any(Lane *lane, uint64_t depth, Tag tag) {
  ZoneStack *stack = lane->stack;
  if (depth >= TRACE_MAX_DEPTH) { /* All scopes beyond the maximum share one depth. */
    if (stack->depth > TRACE_MAX_DEPTH) stack->depth--;
    return;
  }
  if (stack->depth > TRACE_MAX_DEPTH) stack->depth = TRACE_MAX_DEPTH;
  while (stack->depth > depth + 1) record_end_any(lane, TAG_END_UNCLOSED);
  if (stack->depth > depth) record_end_any(lane, tag);
}
