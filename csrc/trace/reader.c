/* Reads a tracer's lanes block by block, and pairs the beginnings of zones with their ends. */
#include "trace/reader.h"

#include <search.h>
#include <stdlib.h>

#include "trace/lane.h"

#define SUSPENSION_NAME "(suspended)"

/* The flag of a zone that an error ended at an unknown time. It is told by its address. */
static const char UNTIMED_ERROR[] = "error";

/* What is known of a coroutine's yields. A track only ever moves down this list. */
typedef enum { YIELDS_UNKNOWN, YIELDS_RECORDED, YIELDS_MISSED } Yields;

struct Track {
  uint64_t number;  /* A coroutine's number, or 0 for the thread itself. */
  Buffer open;      /* A stack of the open zones. One whose `phase` is 0 is not kept. */
  size_t kept_open; /* Counts the open zones that are kept. */
  int64_t last_ns;
  Yields yields;
  bool suspended; /* Whether its coroutine has been suspended since last_ns. */
  bool named;     /* Whether the event with its name has been visited. */
  bool listed;    /* Whether it is in the reader's open_tracks. */
  Track *next_open;
};

static int compare_tracks(const void *left, const void *right) {
  uint64_t a = ((const Track *)left)->number;
  uint64_t b = ((const Track *)right)->number;
  return (a > b) - (a < b);
}

static void track_free(void *track) {
  buffer_free(&((Track *)track)->open);
  free(track);
}

/* Returns the track with a number, adding it if need be, or NULL when out of memory. */
static Track *track_of(TraceReader *reader, uint64_t number) {
  Track **found = tfind(&(Track){.number = number}, &reader->tree, compare_tracks);
  if (found) return *found;
  Track *track = calloc(1, sizeof *track);
  if (!track) return NULL;
  track->number = number;
  const void *node = tsearch(track, &reader->tree, compare_tracks);
  if (node) return track;
  free(track);
  return NULL;
}

static bool switch_track(TraceReader *reader, uint64_t number) {
  /* There may be very many coroutines, so one with no open zone gives up its stack's memory. */
  Track *previous = reader->track;
  if (previous && previous->number && previous->open.size == 0) buffer_free(&previous->open);
  reader->track = track_of(reader, number);
  if (!reader->track) reader->failed = true;
  return reader->track != NULL;
}

/* Converts ticks to a time that is not before the lane's last. The counters of different CPUs may
 * disagree by a little, but a thread's times must not go back. */
static int64_t time_of(TraceReader *reader, uint64_t ticks) {
  if (ticks > reader->last_ticks) reader->last_ticks = ticks;
  return ticks_to_ns(reader->last_ticks, reader->tick_ns);
}

static int64_t tid_of(const TraceReader *reader, const Track *track) {
  if (track->number == 0) return reader->lane->tid;
  return COROUTINE_TID + (int64_t)(track->number % (INT32_MAX - COROUTINE_TID));
}

/* Visits the M event that names a track. Like the other functions here that return a bool, it
 * returns false to stop the reading. */
static bool name_track(TraceReader *reader, Track *track) {
  TraceEvent event = {.phase = 'M', .track = tid_of(reader, track), .thread = reader->lane->tid};
  event.label.name =
      (Text){reader->lane->name, strnlen(reader->lane->name, sizeof reader->lane->name)};
  if (track->yields == YIELDS_RECORDED) event.flag = "suspensions";
  track->named = true;
  return reader->visit(&event, reader->data);
}

/* Ends the suspension of a track, and visits it if it interrupted a zone that is kept. */
static bool end_suspension(TraceReader *reader, Track *track, int64_t end_ns) {
  track->suspended = false;
  if (!reader->with_suspensions || track->kept_open == 0) return true;
  TraceEvent event = {.phase = 'X',
                      .label.name = {SUSPENSION_NAME, sizeof SUSPENSION_NAME - 1},
                      .time_ns = track->last_ns,
                      .duration_ns = end_ns - track->last_ns,
                      .track = tid_of(reader, track),
                      .thread = reader->lane->tid};
  return reader->visit(&event, reader->data);
}

/* Reads a TAG_SWITCH. If it changes what the track's M event said, this visits a new M event. */
static bool read_switch(TraceReader *reader, uint64_t payload) {
  Track *track = reader->track;
  Switch kind = payload & SWITCH_MASK;
  int64_t time_ns = time_of(reader, payload & ~SWITCH_MASK);
  if (track->suspended && !end_suspension(reader, track, time_ns)) return false;
  track->suspended = kind == SWITCH_SUSPEND;
  if (kind != SWITCH_UNSEEN) track->last_ns = time_ns;

  bool was_recorded = track->yields == YIELDS_RECORDED;
  if (kind == SWITCH_UNSEEN) track->yields = YIELDS_MISSED;
  if (track->yields == YIELDS_UNKNOWN) track->yields = YIELDS_RECORDED;
  bool has_changed = was_recorded != (track->yields == YIELDS_RECORDED);
  return has_changed && track->named ? name_track(reader, track) : true;
}

static bool begin_zone(TraceReader *reader, Track *track, const TraceEvent *event) {
  if (!track->listed) {
    track->listed = true;
    track->next_open = reader->open_tracks;
    reader->open_tracks = track;
  }
  events_push(&track->open, event);
  if (event->phase) track->kept_open++;
  if (track->open.failed) reader->failed = true;
  return !reader->failed;
}

static bool read_event(TraceReader *reader, Tag tag, uint64_t ticks, uint64_t offsets) {
  static const char letters[] = "XICbe"; /* They are in the order of the tags. */
  Track *track = reader->track;
  bool kept = reader->ordinal >= reader->first_kept;
  reader->ordinal++;
  track->last_ns = time_of(reader, ticks);
  TraceEvent event = {
      .label = {.name = block_text(reader->block, offsets),
                .category = block_text(reader->block, offsets >> CATEGORY_SHIFT),
                .args = block_text(reader->block, offsets >> ARGS_SHIFT)},
      .time_ns = track->last_ns,
      .track = tid_of(reader, track),
      .thread = reader->lane->tid,
  };
  Text extra = block_text(reader->block, offsets >> EXTRA_SHIFT);
  if (tag == TAG_BEGIN) {
    event.sample_begin = extra;
  } else {
    event.label.id = extra;
  }
  if (kept) {
    event.phase = letters[tag - TAG_BEGIN];
    reader->dropped--; /* read_lane began by counting every event as dropped. */
  }
  if (kept && !track->named) {
    if (!name_track(reader, track)) return false;
  }
  /* A zone that is not kept still goes on the stack, so that its end closes no other zone. */
  if (tag == TAG_BEGIN) return begin_zone(reader, track, &event);
  if (!kept) return true;
  if (tag >= TAG_ASYNC_BEGIN) return spans_add(&reader->spans, &event, reader->visit, reader->data);
  return reader->visit(&event, reader->data);
}

/* Ends a track's innermost zone. If none is open, the end is ignored, because it belongs to a zone
 * whose beginning has been dropped. */
static bool end_zone(TraceReader *reader, Track *track, int64_t end_ns, const char *flag,
                     Text sample) {
  track->last_ns = end_ns;
  if (track->open.size == 0) return true;
  TraceEvent event = events_pop(&track->open);
  event.duration_ns = end_ns - event.time_ns;
  event.flag = flag;
  event.is_cut_short = flag == UNTIMED_ERROR;
  event.number = reader->number;
  event.sample_end = sample;
  if (!event.phase) return true;
  track->kept_open--;
  return reader->visit(&event, reader->data);
}

/* Ends a track's open zones as unfinished. The thread's own zones, and the last coroutine's, were
 * open until `end_ns`, unless that coroutine was suspended. Nothing is known of any other coroutine
 * after its last record, where it may have died, so its zones end there. */
static bool end_track(TraceReader *reader, Track *track, int64_t end_ns) {
  bool running = track->number == 0 || (track == reader->track && !track->suspended);
  track->suspended = false;
  if (!running || end_ns < track->last_ns) end_ns = track->last_ns;
  while (track->open.size > 0) {
    if (!end_zone(reader, track, end_ns, "unfinished", (Text){0})) return false;
  }
  return true;
}

/* Ends the open zones of every track but `except`, which may be NULL. */
static bool end_open_zones(TraceReader *reader, int64_t end_ns, Track *except) {
  Track *next = reader->open_tracks;
  reader->open_tracks = NULL;
  while (next) {
    Track *track = next;
    next = track->next_open;
    if (track == except) {
      track->next_open = NULL;
      reader->open_tracks = track;
    } else {
      track->listed = false;
      if (!end_track(reader, track, end_ns)) return false;
    }
  }
  return true;
}

/* Reads the first `words` of the reader's copy of a block. Returns false to stop the reading. */
static bool read_block(TraceReader *reader, size_t words) {
  static const char *const flags[] = {NULL, "unclosed", "error"}; /* One for each end tag. */
  const uint64_t *block = reader->block;
  Text sample = {0};
  reader->ordinal = block[BLOCK_FIRST_EVENT];
  bool more = switch_track(reader, 0);
  size_t at = BLOCK_HEADER;
  while (more && at < words && block[at] != TAG_NO_MORE) {
    Tag tag = record_tag(block[at]);
    uint64_t payload = record_payload(block[at]);
    if (tag >= TAG_BEGIN) {
      more = read_event(reader, tag, payload, block[at + 1]);
    } else if (tag == TAG_END_ERROR && payload == UNKNOWN_TICKS) {
      more = end_zone(reader, reader->track, reader->track->last_ns, UNTIMED_ERROR, (Text){0});
      reader->number = 0;
    } else if (tag >= TAG_END) {
      int64_t end_ns = time_of(reader, payload);
      more = end_zone(reader, reader->track, end_ns, flags[tag - TAG_END], sample);
      sample.size = 0;
      reader->number = 0;
    } else if (tag == TAG_CUT || tag == TAG_GAP) {
      Track *except = tag == TAG_GAP ? reader->track : NULL;
      more = end_open_zones(reader, time_of(reader, payload), except);
    } else if (tag == TAG_TRACK) {
      more = switch_track(reader, payload);
    } else if (tag == TAG_SWITCH) {
      more = read_switch(reader, payload);
    } else if (tag == TAG_NUMBER) {
      reader->number = (int64_t)payload;
    } else if (tag == TAG_SAMPLE) {
      sample = block_text(block, payload);
    }
    at += record_words(block[at]);
  }
  return more;
}

static void forget_tracks(TraceReader *reader) {
  tdestroy(reader->tree, track_free);
  reader->tree = NULL;
  reader->track = NULL;
  reader->open_tracks = NULL;
}

static bool read_lane(TraceReader *reader, const Lane *lane) {
  uint64_t oldest = __atomic_load_n(&lane->ring.oldest, __ATOMIC_ACQUIRE);
  LaneBounds bounds = lane_bounds(lane, reader->block);
  uint64_t last = bounds.position / BLOCK_WORDS;
  uint64_t until = tracer_end_ticks(reader->tracer);
  reader->lane = lane;
  reader->first_kept = bounds.first_kept;
  reader->last_ticks = 0;
  reader->number = 0;
  reader->dropped += bounds.events - bounds.cleared;
  bool more = true;
  for (uint64_t number = oldest; more && number <= last; number++) {
    size_t words = number == last ? bounds.position % BLOCK_WORDS : BLOCK_WORDS;
    bool intact = ring_copy_block(&lane->ring, number, reader->block, words);
    if (intact) {
      more = read_block(reader, words);
    } else {
      /* The writer has reused the block, which may have had the ends of the open zones. With 0
       * ticks, time_of gives the lane's last time. */
      more = end_open_zones(reader, time_of(reader, 0), NULL);
    }
  }
  if (more) more = end_open_zones(reader, time_of(reader, until), NULL);
  forget_tracks(reader);
  return more;
}

bool trace_read(TraceReader *reader, Tracer *tracer, TraceVisitor visit, void *data) {
  reader->tracer = tracer_retain(tracer);
  tracer_count_reader(tracer, 1);
  reader->visit = visit;
  reader->data = data;
  reader->tick_ns = ticks_length_ns();
  reader->dropped = tracer->status->lost;
  bool more = true;
  for (const Lane *lane = tracer->lanes; more && lane; lane = lane->next)
    more = read_lane(reader, lane);
  int64_t end_ns = ticks_to_ns(tracer_end_ticks(tracer), reader->tick_ns);
  if (more) more = spans_finish(&reader->spans, end_ns, &reader->dropped, visit, data);
  if (reader->spans.failed) reader->failed = true;
  return more;
}

void trace_reader_free(TraceReader *reader) {
  forget_tracks(reader);
  spans_free(&reader->spans);
  if (reader->tracer) tracer_count_reader(reader->tracer, -1);
  tracer_release(reader->tracer);
  reader->tracer = NULL;
}

uint64_t trace_dropped(TraceReader *reader, Tracer *tracer) {
  uint64_t dropped = tracer->status->lost;
  for (const Lane *lane = tracer->lanes; lane; lane = lane->next) {
    LaneBounds bounds = lane_bounds(lane, reader->block);
    dropped += bounds.first_kept - bounds.cleared;
  }
  return dropped;
}

void trace_clear(TraceReader *reader, Tracer *tracer) {
  for (Lane *lane = tracer->lanes; lane; lane = lane->next)
    lane->cleared = lane_bounds(lane, reader->block).events;
  tracer->status->lost = 0;
  tracer->status->discarded = 0;
}
