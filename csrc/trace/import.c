/* Records a script's events again, one by one. Each is checked first, so the readers of a tracer
 * only ever see rings that this process has written. What fails a check counts as dropped. */
#include "trace/import.h"

#include <errno.h>

#include "trace/args.h"
#include "trace/lane.h"

/* A record has room for no later tick. */
#define MAX_TICKS (UINT64_MAX >> TAG_BITS)

typedef struct {
  const Import *import;
  Lane *lane;       /* The tool's. */
  uint64_t ordinal; /* That of the next event, as the script counted. */
  uint64_t cleared;
  uint64_t now_ticks;
  uint64_t last_ticks;
  uint64_t block[BLOCK_WORDS];
} Replay;

/* Gives the blob at an offset, which must lie before the record at `at`. Returns false if there is
 * none, or if it is too large. */
static bool find_blob(const Replay *replay, uint64_t offset, size_t at, size_t max_size,
                      Text *text) {
  offset &= UINT16_MAX;
  *text = (Text){0};
  if (offset == 0) return true;
  if (offset >= at || record_tag(replay->block[offset]) != TAG_BLOB) return false;
  *text = blob_text(replay->block + offset);
  return text->size <= max_size && offset + blob_words(text->size) <= at;
}

static bool find_sample(const Replay *replay, uint64_t offset, size_t at, Text *sample) {
  size_t size = (size_t)replay->lane->tracer->options.gauge_count * sizeof(GaugeReading);
  return find_blob(replay, offset, at, size, sample) && (!sample->bytes || sample->size == size);
}

static bool find_args(const Replay *replay, uint64_t offset, size_t at, Text *args) {
  return find_blob(replay, offset, at, TRACE_MAX_NAME + ARGS_MAX_BYTES, args) &&
         args_are_whole(*args);
}

static Text label_of(const Import *import, Text name) {
  CallName call;
  if (name.size != sizeof call) return name;
  memcpy(&call, name.bytes, sizeof call);
  if (call.mark != CALL_MARK || import->label_count == 0) return name;
  return import->labels[call.function < import->label_count ? call.function : 0];
}

static uint64_t take_ticks(Replay *replay, uint64_t ticks) {
  if (ticks > replay->now_ticks) ticks = replay->now_ticks;
  if (ticks > replay->last_ticks) replay->last_ticks = ticks;
  return ticks;
}

static bool replay_event(Replay *replay, size_t at) {
  Tag tag = record_tag(replay->block[at]);
  uint64_t offsets = replay->block[at + 1];
  Label label;
  bool is_whole =
      find_blob(replay, offsets, at, TRACE_MAX_NAME, &label.name) &&
      find_blob(replay, offsets >> CATEGORY_SHIFT, at, TRACE_MAX_NAME, &label.category) &&
      find_args(replay, offsets >> ARGS_SHIFT, at, &label.args) &&
      (tag == TAG_BEGIN ? find_sample : find_args)(replay, offsets >> EXTRA_SHIFT, at, &label.id);
  if (!is_whole) return false;
  label.name = label_of(replay->import, label.name);
  record_event_at(replay->lane, tag, &label, take_ticks(replay, record_payload(replay->block[at])));
  replay->ordinal++;
  if (replay->ordinal <= replay->cleared) replay->lane->cleared = replay->lane->ring.events;
  return true;
}

/* `room` keeps the records that belong to the end of a zone in one block. */
static void add_record(Ring *ring, Tag tag, uint64_t payload, size_t room) {
  ring_reserve(ring, room);
  ring_add(ring, record_word(tag, payload));
  if (tag == TAG_TRACK) ring->track = payload;
}

static bool replay_record(Replay *replay, size_t at) {
  Ring *ring = &replay->lane->ring;
  Tag tag = record_tag(replay->block[at]);
  uint64_t payload = record_payload(replay->block[at]);
  if (tag >= TAG_BEGIN) return replay_event(replay, at);
  if (tag == TAG_SAMPLE) {
    Text sample;
    if (!find_sample(replay, payload, at, &sample)) return false;
    ring_reserve(ring, SAMPLE_WORDS + 2);
    add_record(ring, tag, ring_add_blob(ring, sample, 0), 1);
  } else if (tag == TAG_NUMBER) {
    add_record(ring, tag, payload, SAMPLE_WORDS + 3);
  } else if (tag == TAG_END_ERROR && payload == UNKNOWN_TICKS) {
    add_record(ring, tag, payload, 1);
  } else if (tag != TAG_BLOB) {
    add_record(ring, tag, tag == TAG_TRACK ? payload : take_ticks(replay, payload), 1);
  }
  return true;
}

/* Returns false if the block is damaged. */
static bool replay_block(Replay *replay, size_t words) {
  const uint64_t *block = replay->block;
  Ring *ring = &replay->lane->ring;
  uint64_t seen = replay->ordinal > replay->cleared ? replay->ordinal : replay->cleared;
  replay->ordinal = block[BLOCK_FIRST_EVENT];
  if (replay->ordinal > seen) replay->lane->tracer->status->lost += replay->ordinal - seen;
  bool names_track = words > BLOCK_HEADER && record_tag(block[BLOCK_HEADER]) == TAG_TRACK;
  if (ring->track && !names_track) add_record(ring, TAG_TRACK, 0, 1);
  for (size_t at = BLOCK_HEADER; at < words; at += record_words(block[at])) {
    if (record_tag(block[at]) == TAG_NO_MORE) break;
    if (record_words(block[at]) > words - at || !replay_record(replay, at)) return false;
  }
  return true;
}

static void replay_lane(Replay *replay, const Lane *theirs) {
  const Arena *arena = replay->import->arena;
  Lane *lane = replay->lane;
  uint64_t slot_count = lane->ring.slot_count;
  uint64_t *const *slots = arena_find(arena, theirs->ring.slots, slot_count * sizeof *slots);
  if (!slots) return;
  lane->tid = theirs->tid;
  memcpy(lane->name, theirs->name, sizeof lane->name);
  replay->ordinal = 0;
  replay->cleared = theirs->cleared;
  uint64_t oldest = __atomic_load_n(&theirs->ring.oldest, __ATOMIC_ACQUIRE);
  uint64_t position = __atomic_load_n(&theirs->ring.published, __ATOMIC_ACQUIRE);
  uint64_t last = position / BLOCK_WORDS;
  replay->now_ticks = ticks_now();
  if (last >= oldest && last - oldest >= slot_count) oldest = last - slot_count + 1;
  for (uint64_t number = oldest; number <= last; number++) {
    size_t words = number == last ? position % BLOCK_WORDS : BLOCK_WORDS;
    const uint64_t *address = __atomic_load_n(&slots[number % slot_count], __ATOMIC_ACQUIRE);
    const uint64_t *block = arena_find(arena, address, BLOCK_BYTES);
    bool is_whole = words >= BLOCK_HEADER && block_copy(block, number, replay->block, words) &&
                    replay_block(replay, words);
    /* What is missing may have had the ends of the open zones. */
    if (!is_whole) add_record(&lane->ring, TAG_CUT, 0, 1);
  }
  ring_publish(&lane->ring, 0);
}

/* Returns false if the clock cannot be true. */
static bool adopt_clock(TickSource ticks) {
  tick_source = ticks;
  return ticks.origin_ns > 0 && ticks.origin_ns < clock_now_ns() && ticks_now() < MAX_TICKS;
}

int trace_import(Tracer *tracer, const Import *import, uint64_t *events) {
  Replay replay = {.import = import};
  const TracerStatus *status = NULL;
  *events = 0;
  for (size_t i = 0; i < arena_part_count(import->arena); i++) {
    Part part = arena_part(import->arena, i);
    if (part.process != import->process) continue;
    if (part.kind == PART_TRACER && part.size == sizeof *status && !status) {
      status = part.bytes;
      tracer->pid = part.pid;
      memcpy(tracer->status->program, status->program, sizeof status->program - 1);
      if (!adopt_clock(status->ticks)) return EBADMSG;
    } else if (part.kind == PART_LANE && part.size == sizeof(Lane) && status) {
      if (tracer->lane_count == TRACE_MAX_LANES) break;
      replay.lane = lane_claim(tracer, UINT64_MAX);
      if (!replay.lane) return ENOMEM;
      replay_lane(&replay, part.bytes);
      LaneBounds bounds = lane_bounds(replay.lane, replay.block);
      *events += bounds.events - bounds.first_kept;
    }
  }
  if (!status) return 0;
  tracer->status->lost += status->lost;
  tracer->status->discarded = status->discarded;
  replay.now_ticks = ticks_now();
  uint64_t end_ticks = status->disabled_at;
  if (!end_ticks) end_ticks = import->ran_until_now ? replay.now_ticks : replay.last_ticks;
  tracer->stopped_at = take_ticks(&replay, end_ticks);
  return 0;
}
