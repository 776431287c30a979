#include "trace/stream.h"

#include <errno.h>
#include <stdlib.h>

#include "os/file.h"
#include "trace/bounds.h"

/* Where the reading of a lane has got to. */
typedef struct {
  uint64_t position;
  uint64_t ordinal;
  uint64_t track;
} Cursor;

struct Source {
  const Lane *lane;
  Cursor cursor;
  Extent extent;
  uint16_t sample; /* the offset of the counters at the next end */
  bool fresh;      /* nothing of it has been read */
  bool framed;     /* it has frames of its own */
  Band band;
};

/* What one update knows. */
typedef struct {
  Stream *stream;
  Source *source;
  double wire_ticks; /* in one of the tracer's */
  uint64_t until;    /* later records are left for the next update */
  bool keep_step;
  const uint64_t *block;
} Pass;

/* Takes the record at `at`; false stops before it. */
typedef bool (*Taker)(const Pass *pass, Cursor *cursor, size_t at);

void stream_add_tracer(Stream *stream, Tracer *tracer) {
  stream->tracers[stream->tracer_count++] = tracer_retain(tracer);
}

/* A tracer lists its newest lane first. */
static void add_sources(Stream *stream, const Lane *lane, const Lane *known) {
  if (lane == known) return;
  add_sources(stream, lane->next, known);
  if (stream->source_count == WIRE_MAX_THREADS) return;
  Source *source = calloc(1, sizeof *source);
  if (!source) {
    stream->score.error = ENOMEM;
    return;
  }
  *source = (Source){.lane = lane, .fresh = true, .band.score = &stream->score};
  stream->sources[stream->source_count++] = source;
}

/* NULL if it has been reused. The caller's own ring cannot change meanwhile, and needs no copy. */
static const uint64_t *block_of(const Pass *pass, uint64_t number, size_t words) {
  const Ring *ring = &pass->source->lane->ring;
  uint64_t *copy = pass->stream->block;
  if (lane_is_own(pass->source->lane)) return ring->slots[number % ring->slot_count];
  return ring_copy_block(ring, number, copy, words) ? copy : NULL;
}

/* Returns the first record that it did not send. */
static size_t send_burst(const Pass *pass, Cursor *cursor, size_t at, size_t words) {
  Source *source = pass->source;
  if (record_tag(pass->block[at]) != TAG_BEGIN || pass->keep_step ||
      cursor->ordinal < source->extent.first_kept)
    return at;
  Burst burst;
  burst.block = pass->block;
  burst.at = at;
  burst.words = words;
  burst.wire_ticks = pass->wire_ticks;
  burst.begun = burst.depth = 0;
  band_add_burst(&source->band, cursor->track, &burst);
  cursor->ordinal += burst.begun;
  return burst.at;
}

/* False if the block under the cursor has been reused. */
TRACE_INLINE bool walk(Pass *pass, Cursor *cursor, Taker take) {
  uint64_t end = pass->source->extent.position;
  while (cursor->position < end) {
    uint64_t number = cursor->position / BLOCK_WORDS;
    size_t at = cursor->position % BLOCK_WORDS;
    size_t words = number == end / BLOCK_WORDS ? end % BLOCK_WORDS : BLOCK_WORDS;
    const uint64_t *block = pass->block = block_of(pass, number, words);
    if (!block) return false;
    if (at == 0) {
      at = BLOCK_HEADER;
      cursor->ordinal = block[BLOCK_FIRST_EVENT];
      cursor->track = 0;
    }
    for (; at < words && block[at]; at += record_words(block[at])) {
      if (cursor == &pass->source->cursor) at = send_burst(pass, cursor, at, words);
      if (at == words || !block[at]) break;
      if (take(pass, cursor, at)) continue;
      cursor->position = number * BLOCK_WORDS + at;
      return true;
    }
    cursor->position = number * BLOCK_WORDS + words;
  }
  return true;
}

static bool look_for_frame(const Pass *pass, Cursor *cursor, size_t at) {
  (void)cursor;
  const uint64_t *block = pass->block;
  const WireName *wanted = &pass->stream->score.frame_name;
  if (record_tag(block[at]) != TAG_BEGIN) return true;
  WireName name;
  wire_name(&name, block_text(block, block[at + 1]));
  pass->source->framed = wanted->size == 0 || wire_same_name(&name, wanted);
  return !pass->source->framed;
}

static void send_event(const Pass *pass, Cursor *cursor, size_t at, uint64_t time) {
  const uint64_t *block = pass->block;
  Source *source = pass->source;
  Band *band = &source->band;
  uint64_t offsets = block[at + 1];
  bool kept = cursor->ordinal++ >= source->extent.first_kept;
  if (record_tag(block[at]) == TAG_BEGIN) {
    bool overdue = !kept && pass->stream->begun && cursor->ordinal > source->extent.cleared;
    band_begin(band, cursor->track, time, block_text(block, offsets),
               block_text(block, offsets >> 48), kept);
    band->score->dropped += overdue && band->frame.depth == band->depth;
  } else if (record_tag(block[at]) == TAG_COUNTER && kept) {
    Text args = block_text(block, offsets >> 32);
    args_next(&args);
    args_next(&args);
    band_counter(band, cursor->track, time, block_text(block, offsets), args_next(&args));
  }
}

TRACE_INLINE bool send_record(const Pass *pass, Cursor *cursor, size_t at) {
  const uint64_t *block = pass->block;
  Band *band = &pass->source->band;
  Tag tag = record_tag(block[at]);
  uint64_t payload = block[at] >> TAG_BITS;
  if (tag == TAG_TRACK) cursor->track = payload;
  if (tag == TAG_GAP) band_end_zones(band, 0, &cursor->track);
  if (tag == TAG_SAMPLE) pass->source->sample = (uint16_t)payload;
  if (tag < TAG_END && tag != TAG_CUT) return true;
  uint64_t time = wire_time(payload, pass->wire_ticks);
  if (time > pass->until) return false;
  if (pass->keep_step) band_keep_step(band, time, band->score->frames);
  if (tag >= TAG_BEGIN) {
    send_event(pass, cursor, at, time);
  } else if (tag == TAG_CUT) {
    band_end_zones(band, time, NULL);
  } else {
    band_end(band, cursor->track, time, block_text(block, pass->source->sample),
             &pass->source->lane->tracer->options);
    pass->source->sample = 0;
  }
  return true;
}

/* The ring has wrapped past the cursor. */
static void skip_to_oldest(Source *source) {
  uint64_t oldest = __atomic_load_n(&source->lane->ring.oldest, __ATOMIC_ACQUIRE) * BLOCK_WORDS;
  if (source->cursor.position >= oldest) return;
  source->cursor.position = oldest;
  source->sample = 0;
  band_spoil_frame(&source->band);
  band_end_zones(&source->band, 0, NULL);
  source->band.lost_place = true;
}

static void survey(Pass *pass, Source *source) {
  pass->source = source;
  const Lane *lane = source->lane;
  uint64_t cleared = lane->cleared;
  uint64_t position = __atomic_load_n(&lane->ring.published, __ATOMIC_ACQUIRE);
  /* Counting the events takes a pass over them, and matters only if there may be too many. */
  source->extent = position / 2 < source->cursor.position / 2 + lane->tracer->options.capacity
                       ? (Extent){.position = position, .first_kept = cleared, .cleared = cleared}
                       : lane_extent(lane, pass->stream->block);
  skip_to_oldest(source);
  Cursor cursor = source->cursor;
  if (!source->framed && pass->stream->score.for_despiker) walk(pass, &cursor, look_for_frame);
}

__attribute__((flatten)) static void send_records(Pass *pass, Source *source) {
  pass->source = source;
  if (!walk(pass, &source->cursor, send_record)) skip_to_oldest(source);
}

/* Despiker pairs the threads' frames by their number, and shows no more than the fewest that one
 * has. So a thread with no frames gets the others', and its events wait until those are known. One
 * with its own is given one update to catch up. */
static void update(Stream *stream, bool last, bool keep_frame) {
  Score *score = &stream->score;
  Pass pass = {stream, NULL, ticks_length_ns() / WIRE_TICK_NS, UINT64_MAX, false, NULL};
  uint64_t frames_before = score->frames;
  for (int i = 0; i < stream->tracer_count; i++) {
    const Lane *newest = stream->tracers[i]->lanes;
    add_sources(stream, newest, stream->newest[i]);
    stream->newest[i] = newest;
  }
  for (int framed = 1; framed >= 0; framed--) {
    pass.keep_step = !framed && score->frames > 0;
    if (pass.keep_step && !last && !score->congested) pass.until = score_end(score);
    for (int i = 0; i < stream->source_count; i++) {
      Source *source = stream->sources[i];
      if (framed) survey(&pass, source);
      if (source->framed != framed) continue;
      if (source->fresh) band_keep_step(&source->band, UINT64_MAX, frames_before);
      source->fresh = false;
      send_records(&pass, source);
      if (!last) continue;
      uint64_t end = wire_time(tracer_end_ticks(source->lane->tracer), pass.wire_ticks);
      if (!keep_frame) band_spoil_frame(&source->band);
      if (pass.keep_step) band_keep_step(&source->band, end, score->frames);
      band_end_zones(&source->band, end, NULL);
    }
  }
  for (int i = 0; i < stream->source_count; i++) {
    Source *source = stream->sources[i];
    band_keep_step(&source->band, UINT64_MAX,
                   source->framed && !last ? frames_before : score->frames);
    band_flush(&source->band, last);
  }
  stream->begun = true;
}

int stream_update(Stream *stream) {
  update(stream, false, false);
  return stream->score.error;
}

int stream_finish(Stream *stream, bool keep_frame) {
  update(stream, true, keep_frame);
  return stream->score.error;
}

void stream_free(Stream *stream) {
  for (int i = 0; i < stream->source_count; i++) {
    band_free(&stream->sources[i]->band);
    free(stream->sources[i]);
  }
  for (int i = 0; i < stream->tracer_count; i++) tracer_release(stream->tracers[i]);
  buffer_free(&stream->score.periods);
  free(stream);
}

int stream_write(Tracer *tracer, const char *path) {
  Stream *stream = calloc(1, sizeof *stream);
  if (!stream) return ENOMEM;
  Buffer out = {0};
  stream->score =
      (Score){.frame_level = tracer->options.frame_level, .for_despiker = true, .out = &out};
  wire_name(&stream->score.frame_name, tracer->options.frame);
  stream_add_tracer(stream, tracer);
  int error = stream_finish(stream, true);
  stream_free(stream);
  if (!error) error = out.failed ? ENOMEM : file_replace(path, out.bytes, out.size);
  buffer_free(&out);
  return error;
}
