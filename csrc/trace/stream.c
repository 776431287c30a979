/* Reads the new records of each lane, and passes them to that lane's encoder. */
#include "trace/stream.h"

#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "trace/lane.h"

/* The place that the reading of a lane has reached. */
typedef struct {
  uint64_t position;
  uint64_t ordinal; /* The ordinal of the next event. */
  uint64_t track;
} Cursor;

/* One lane, which becomes one thread of the stream. */
struct Source {
  const Lane *lane;
  Cursor cursor;
  LaneBounds bounds;
  uint16_t sample; /* The offset of the gauges of the next zone to end, or 0. */
  int64_t number;  /* The number that a budget gave to the next zone to end, or 0. */
  bool unread;     /* Whether none of it has been read yet. */
  bool has_frames; /* Whether it has frames of its own. */
  ThreadEncoder encoder;
};

/* The state of one update. */
typedef struct {
  Stream *stream;
  Source *source;        /* The source that is being read. */
  double wire_ticks;     /* The wire's ticks in one of the tracer's. */
  uint64_t until;        /* Records after this time are left for the next update. */
  bool pad_frames;       /* Whether the source gets the frames of the others. */
  const uint64_t *block; /* The block that is being read. */
} Pass;

/* Handles the record at index `at` of the pass's block, or returns false to stop before it. */
typedef bool (*RecordHandler)(const Pass *pass, Cursor *cursor, size_t at);

void stream_add_tracer(Stream *stream, Tracer *tracer) {
  stream->tracers[stream->tracer_count++] = tracer_retain(tracer);
}

/* Adds the lanes from `lane` up to `known`. A tracer lists its newest lane first, so this recurses
 * to add the oldest first. */
static void add_sources(Stream *stream, const Lane *lane, const Lane *known) {
  if (lane == known) return;
  add_sources(stream, lane->next, known);
  if (stream->source_count == WIRE_MAX_THREADS) return;
  Source *source = calloc(1, sizeof *source);
  if (!source) {
    stream->shared.error = ENOMEM;
    return;
  }
  *source = (Source){.lane = lane, .unread = true, .encoder.shared = &stream->shared};
  stream->sources[stream->source_count++] = source;
}

/* Returns a block of the source, or NULL if it has been reused. The calling thread's own ring
 * cannot change meanwhile, so its blocks need no copy. */
static const uint64_t *block_of(const Pass *pass, uint64_t number, size_t words) {
  const Ring *ring = &pass->source->lane->ring;
  uint64_t *copy = pass->stream->block;
  if (lane_is_own(pass->source->lane)) return ring->slots[number % ring->slot_count];
  return ring_copy_block(ring, number, copy, words) ? copy : NULL;
}

/* Sends the run of ordinary zones that starts at `at`, if there is one. Returns the index of the
 * first record that it did not send. */
static size_t send_run(const Pass *pass, Cursor *cursor, size_t at, size_t words) {
  Source *source = pass->source;
  if (record_tag(pass->block[at]) != TAG_BEGIN || pass->pad_frames) return at;
  if (cursor->ordinal < source->bounds.first_kept) return at;
  ZoneRun run; /* An initializer would also zero its large array, for every run. */
  run.block = pass->block;
  run.at = at;
  run.words = words;
  run.wire_ticks = pass->wire_ticks;
  run.begun = 0;
  run.depth = 0;
  encoder_add_run(&source->encoder, cursor->track, &run);
  cursor->ordinal += run.begun;
  return run.at;
}

/* Moves a cursor over the published records, and gives each to `handle`. With `send_runs`, runs of
 * ordinary zones are sent instead. Returns false if the block under the cursor has been reused. */
TRACE_INLINE bool walk(Pass *pass, Cursor *cursor, RecordHandler handle, bool send_runs) {
  uint64_t end = pass->source->bounds.position;
  while (cursor->position < end) {
    uint64_t number = cursor->position / BLOCK_WORDS;
    size_t at = cursor->position % BLOCK_WORDS;
    size_t words = number == end / BLOCK_WORDS ? end % BLOCK_WORDS : BLOCK_WORDS;
    const uint64_t *block = block_of(pass, number, words);
    if (!block) return false;
    pass->block = block;
    if (at == 0) {
      at = BLOCK_HEADER;
      cursor->ordinal = block[BLOCK_FIRST_EVENT];
      cursor->track = 0;
    }
    for (; at < words && block[at] != TAG_NO_MORE; at += record_words(block[at])) {
      if (send_runs) at = send_run(pass, cursor, at, words);
      if (at == words || block[at] == TAG_NO_MORE) break;
      bool handled = handle(pass, cursor, at);
      if (!handled) {
        cursor->position = number * BLOCK_WORDS + at;
        return true;
      }
    }
    cursor->position = number * BLOCK_WORDS + words;
  }
  return true;
}

/* Stops at the first zone with a frame's name, and notes that the source has frames. */
static bool look_for_frame(const Pass *pass, Cursor *cursor, size_t at) {
  (void)cursor;
  const uint64_t *block = pass->block;
  const WireName *wanted = &pass->stream->shared.frame_name;
  if (record_tag(block[at]) != TAG_BEGIN) return true;
  WireName name;
  wire_name(&name, block_text(block, block[at + 1]));
  pass->source->has_frames = wanted->size == 0 || wire_same_name(&name, wanted);
  return !pass->source->has_frames;
}

/* Passes the start of a zone, or a counter, to the encoder. A stream has no other kind of event. */
static void send_event(const Pass *pass, Cursor *cursor, size_t at, uint64_t time) {
  const uint64_t *block = pass->block;
  Source *source = pass->source;
  ThreadEncoder *encoder = &source->encoder;
  uint64_t offsets = block[at + 1];
  uint64_t ordinal = cursor->ordinal;
  cursor->ordinal++;
  bool kept = ordinal >= source->bounds.first_kept;
  if (record_tag(block[at]) == TAG_BEGIN) {
    Text sample = block_text(block, offsets >> EXTRA_SHIFT);
    encoder_begin(encoder, cursor->track, time, block_text(block, offsets), sample, kept);
    /* A frame counts as dropped if it went beyond the capacity between two updates. */
    bool came_too_late = !kept && pass->stream->begun && ordinal >= source->bounds.cleared;
    if (came_too_late && encoder->frame.depth == encoder->depth) encoder->shared->dropped++;
  } else if (record_tag(block[at]) == TAG_COUNTER && kept) {
    Arg value = args_counter_value(block_text(block, offsets >> ARGS_SHIFT));
    encoder_counter(encoder, cursor->track, time, block_text(block, offsets), value);
  }
}

/* Passes the end of a zone to the encoder, with what the records just before it said about it. */
static void send_end(const Pass *pass, const Cursor *cursor, uint64_t time) {
  Source *source = pass->source;
  ThreadEncoder *encoder = &source->encoder;
  const TracerOptions *options = &source->lane->tracer->options;
  if (source->number) {
    encoder_number_frame(encoder, cursor->track, time, source->number, options->budget_ns);
  }
  encoder_end(encoder, cursor->track, time, block_text(pass->block, source->sample), options);
  source->sample = 0;
  source->number = 0;
}

/* This is the RecordHandler that sends. It stops at the first record after the pass's `until`. */
TRACE_INLINE bool send_record(const Pass *pass, Cursor *cursor, size_t at) {
  const uint64_t *block = pass->block;
  ThreadEncoder *encoder = &pass->source->encoder;
  Tag tag = record_tag(block[at]);
  uint64_t payload = record_payload(block[at]);
  if (tag == TAG_TRACK) cursor->track = payload;
  if (tag == TAG_GAP) encoder_end_zones(encoder, 0, &cursor->track);
  if (tag == TAG_SAMPLE) pass->source->sample = (uint16_t)payload;
  if (tag == TAG_NUMBER) pass->source->number = (int64_t)payload;
  bool has_time = tag >= TAG_END || tag == TAG_CUT || tag == TAG_SWITCH;
  if (!has_time) return true;
  uint64_t time = wire_time(payload, pass->wire_ticks);
  if (time > pass->until) return false;
  if (pass->pad_frames) encoder_pad_frames(encoder, time, encoder->shared->frames);
  if (tag >= TAG_BEGIN) {
    send_event(pass, cursor, at, time);
  } else if (tag == TAG_SWITCH) {
    bool follows_kept_event = cursor->ordinal > pass->source->bounds.first_kept;
    if (follows_kept_event) encoder_switch(encoder, cursor->track, time, payload & SWITCH_MASK);
  } else if (tag == TAG_CUT) {
    encoder_end_zones(encoder, time, NULL);
  } else {
    send_end(pass, cursor, time);
  }
  return true;
}

/* If the ring has dropped the records at the cursor, this moves it to the oldest that are left. */
static void skip_to_oldest(Source *source) {
  uint64_t oldest = __atomic_load_n(&source->lane->ring.oldest, __ATOMIC_ACQUIRE) * BLOCK_WORDS;
  if (source->cursor.position >= oldest) return;
  source->cursor.position = oldest;
  source->sample = 0;
  source->number = 0;
  encoder_drop_frame(&source->encoder);
  encoder_end_zones(&source->encoder, 0, NULL);
  source->encoder.missed_events = true;
}

/* Finds how much there is to read in a source, and whether it has frames. */
static void inspect_source(Pass *pass, Source *source) {
  pass->source = source;
  const Lane *lane = source->lane;
  uint64_t cleared = lane->cleared;
  uint64_t position = __atomic_load_n(&lane->ring.published, __ATOMIC_ACQUIRE);
  /* Counting the events takes a pass over them, and matters only if there may be too many. */
  uint64_t capacity = lane->tracer->options.capacity;
  bool within_capacity = position / EVENT_WORDS < source->cursor.position / EVENT_WORDS + capacity;
  if (within_capacity) {
    source->bounds = (LaneBounds){.position = position, .first_kept = cleared, .cleared = cleared};
  } else {
    source->bounds = lane_bounds(lane, pass->stream->block);
  }
  skip_to_oldest(source);
  if (!source->has_frames && pass->stream->shared.for_despiker) {
    Cursor lookahead = source->cursor;
    walk(pass, &lookahead, look_for_frame, false);
  }
}

/* This is the sender's inner loop, so all that it calls is inlined, unless marked noinline. */
__attribute__((flatten, noinline)) static void send_records(Pass *pass, Source *source) {
  pass->source = source;
  bool intact = walk(pass, &source->cursor, send_record, true);
  if (!intact) skip_to_oldest(source);
}

typedef struct {
  bool last;              /* Whether the stream ends with this update. */
  bool keep_frame;        /* Whether a frame that is still open then is sent. */
  uint64_t frames_before; /* The stream's count of frames before this update. */
} Update;

static void update_source(Pass *pass, Source *source, const Update *update) {
  ThreadEncoder *encoder = &source->encoder;
  if (source->unread) encoder_pad_frames(encoder, UINT64_MAX, update->frames_before);
  source->unread = false;
  send_records(pass, source);
  if (!update->last) return;
  uint64_t end = wire_time(tracer_end_ticks(source->lane->tracer), pass->wire_ticks);
  if (!update->keep_frame) encoder_drop_frame(encoder);
  if (pass->pad_frames) encoder_pad_frames(encoder, end, encoder->shared->frames);
  encoder_end_zones(encoder, end, NULL);
}

/* Despiker needs every thread to have every frame; see encoder/padding.c. So the sources with
 * frames go first. One without gets their frames, and its events wait until those are known. A
 * source with frames of its own is given one update to catch up before it is padded. */
static void update_stream(Stream *stream, bool last, bool keep_frame) {
  StreamState *shared = &stream->shared;
  const Update update = {last, keep_frame, shared->frames};
  Pass pass = {
      .stream = stream, .wire_ticks = ticks_length_ns() / WIRE_TICK_NS, .until = UINT64_MAX};
  for (int i = 0; i < stream->tracer_count; i++) {
    const Lane *newest = stream->tracers[i]->lanes;
    add_sources(stream, newest, stream->newest[i]);
    stream->newest[i] = newest;
  }

  for (int i = 0; i < stream->source_count; i++) {
    Source *source = stream->sources[i];
    inspect_source(&pass, source);
    if (source->has_frames) update_source(&pass, source, &update);
  }

  pass.pad_frames = shared->frames > 0;
  if (pass.pad_frames && !last && !shared->congested) pass.until = last_frame_end(shared);
  for (int i = 0; i < stream->source_count; i++) {
    Source *source = stream->sources[i];
    if (!source->has_frames) update_source(&pass, source, &update);
  }

  for (int i = 0; i < stream->source_count; i++) {
    Source *source = stream->sources[i];
    bool may_catch_up = source->has_frames && !last;
    uint64_t frames = may_catch_up ? update.frames_before : shared->frames;
    encoder_pad_frames(&source->encoder, UINT64_MAX, frames);
    encoder_flush(&source->encoder, last);
  }
  stream->begun = true;
}

int stream_update(Stream *stream) {
  update_stream(stream, false, false);
  return stream->shared.error;
}

int stream_finish(Stream *stream, bool keep_frame) {
  update_stream(stream, true, keep_frame);
  return stream->shared.error;
}

void stream_free(Stream *stream) {
  for (int i = 0; i < stream->source_count; i++) {
    encoder_free(&stream->sources[i]->encoder);
    free(stream->sources[i]);
  }
  for (int i = 0; i < stream->tracer_count; i++) tracer_release(stream->tracers[i]);
  buffer_free(&stream->shared.periods);
  free(stream);
}

int stream_write(Tracer *tracer, const char *path) {
  Stream *stream = calloc(1, sizeof *stream);
  if (!stream) return ENOMEM;
  Buffer out = {0};
  stream->shared =
      (StreamState){.frame_level = tracer->options.frame_level, .for_despiker = true, .out = &out};
  wire_name(&stream->shared.frame_name, tracer->options.frame);
  stream_add_tracer(stream, tracer);
  int error = stream_finish(stream, true);
  stream_free(stream);
  if (!error && out.failed) error = ENOMEM;
  if (!error) error = file_replace(path, out.bytes, out.size);
  buffer_free(&out);
  return error;
}
