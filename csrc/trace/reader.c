#include "trace/reader.h"

#include <search.h>
#include <stdlib.h>

#include "trace/bounds.h"

struct Track {
  uint64_t number;
  Buffer open; /* events; one with phase 0 stands for a zone that is not kept */
  int64_t last_ns;
  bool named;
  bool listed;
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

static bool switch_track(TraceReader *reader, uint64_t number) {
  if (reader->track && reader->track->open.size == 0 && reader->track->number)
    buffer_free(&reader->track->open);
  Track **found = tfind(&(Track){.number = number}, &reader->tree, compare_tracks);
  Track *track = found ? *found : calloc(1, sizeof *track);
  if (track && !found) {
    track->number = number;
    if (!tsearch(track, &reader->tree, compare_tracks)) {
      free(track);
      track = NULL;
    }
  }
  reader->track = track;
  reader->failed |= !track;
  return track != NULL;
}

/* Counters on different CPUs may disagree by a little, but a thread's times must not go back. */
static int64_t time_of(TraceReader *reader, uint64_t ticks) {
  if (ticks > reader->last_ticks) reader->last_ticks = ticks;
  return ticks_to_ns(reader->last_ticks, reader->tick_ns);
}

static bool name_track(TraceReader *reader, const TraceEvent *first) {
  TraceEvent event = {.phase = 'M', .track = first->track, .thread = first->thread};
  event.label.name =
      (Text){reader->lane->name, strnlen(reader->lane->name, sizeof reader->lane->name)};
  reader->track->named = true;
  return reader->visit(&event, reader->data);
}

static bool read_event(TraceReader *reader, Tag tag, uint64_t ticks, uint64_t offsets) {
  static const char phases[] = "XICbe";
  Track *track = reader->track;
  bool kept = reader->ordinal++ >= reader->first_kept;
  TraceEvent event = {
      .phase = (char)(kept ? phases[tag - TAG_BEGIN] : 0),
      .label = {.name = block_text(reader->block, offsets),
                .category = block_text(reader->block, offsets >> 16),
                .args = block_text(reader->block, offsets >> 32)},
      .time_ns = track->last_ns = time_of(reader, ticks),
      .track = track->number
                   ? COROUTINE_TID + (int64_t)(track->number % (INT32_MAX - COROUTINE_TID))
                   : reader->lane->tid,
      .thread = reader->lane->tid,
  };
  *(tag == TAG_BEGIN ? &event.sample_begin : &event.label.id) =
      block_text(reader->block, offsets >> 48);
  reader->dropped -= kept;
  if (kept && !track->named && !name_track(reader, &event)) return false;
  if (tag != TAG_BEGIN) {
    if (!kept) return true;
    return tag >= TAG_ASYNC_BEGIN ? spans_add(&reader->spans, &event, reader->visit, reader->data)
                                  : reader->visit(&event, reader->data);
  }
  if (!track->listed) {
    track->listed = true;
    track->next_open = reader->open_tracks;
    reader->open_tracks = track;
  }
  events_push(&track->open, &event);
  reader->failed |= track->open.failed;
  return !reader->failed;
}

/* An end with nothing open belongs to a zone whose beginning has been dropped. */
static bool end_zone(TraceReader *reader, Track *track, int64_t end_ns, const char *flag,
                     Text sample) {
  track->last_ns = end_ns;
  if (track->open.size == 0) return true;
  TraceEvent event = events_pop(&track->open);
  event.duration_ns = end_ns - event.time_ns;
  event.flag = flag;
  event.number = reader->number;
  event.sample_end = sample;
  return !event.phase || reader->visit(&event, reader->data);
}

/* The thread's own zones, and the last coroutine's, were open until `end_ns`. Of any other
 * coroutine nothing is known after its last event: it may have died there. */
static bool end_open_zones(TraceReader *reader, int64_t end_ns, Track *spared) {
  Track *tracks = reader->open_tracks;
  reader->open_tracks = NULL;
  for (Track *track = tracks, *next; track; track = next) {
    next = track->next_open;
    track->listed = track == spared;
    if (track == spared) {
      track->next_open = NULL;
      reader->open_tracks = track;
      continue;
    }
    bool running = track->number == 0 || track == reader->track;
    int64_t until_ns = running && end_ns > track->last_ns ? end_ns : track->last_ns;
    while (track->open.size > 0) {
      if (!end_zone(reader, track, until_ns, "unfinished", (Text){0})) return false;
    }
  }
  return true;
}

static bool read_block(TraceReader *reader, size_t words) {
  static const char *const flags[] = {NULL, "unclosed", "error"};
  Text sample = {0};
  reader->ordinal = reader->block[BLOCK_FIRST_EVENT];
  bool more = switch_track(reader, 0);
  for (size_t at = BLOCK_HEADER; more && at < words && reader->block[at];
       at += record_words(reader->block[at])) {
    Tag tag = record_tag(reader->block[at]);
    uint64_t payload = reader->block[at] >> TAG_BITS;
    if (tag >= TAG_BEGIN) {
      more = read_event(reader, tag, payload, reader->block[at + 1]);
    } else if (tag >= TAG_END) {
      more =
          end_zone(reader, reader->track, time_of(reader, payload), flags[tag - TAG_END], sample);
      sample.size = 0;
      reader->number = 0;
    } else if (tag == TAG_CUT || tag == TAG_GAP) {
      more =
          end_open_zones(reader, time_of(reader, payload), tag == TAG_GAP ? reader->track : NULL);
    } else if (tag == TAG_TRACK) {
      more = switch_track(reader, payload);
    } else if (tag == TAG_NUMBER) {
      reader->number = (int64_t)payload;
    } else if (tag == TAG_SAMPLE) {
      sample = block_text(reader->block, payload);
    }
  }
  return more;
}

static void forget_tracks(TraceReader *reader) {
  tdestroy(reader->tree, track_free);
  reader->tree = NULL;
  reader->track = reader->open_tracks = NULL;
}

static bool read_lane(TraceReader *reader, const Lane *lane) {
  uint64_t number = __atomic_load_n(&lane->ring.oldest, __ATOMIC_ACQUIRE);
  Extent extent = lane_extent(lane, reader->block);
  uint64_t last = extent.position / BLOCK_WORDS;
  uint64_t until = tracer_end_ticks(reader->tracer);
  reader->lane = lane;
  reader->first_kept = extent.first_kept;
  reader->last_ticks = 0;
  reader->number = 0;
  reader->dropped += extent.events - extent.cleared;
  bool more = true;
  for (; more && number <= last; number++) {
    size_t words = number == last ? extent.position % BLOCK_WORDS : BLOCK_WORDS;
    bool intact = ring_copy_block(&lane->ring, number, reader->block, words);
    more = intact ? read_block(reader, words) : end_open_zones(reader, time_of(reader, 0), NULL);
  }
  more = more && end_open_zones(reader, time_of(reader, until), NULL);
  forget_tracks(reader);
  return more;
}

bool trace_read(TraceReader *reader, Tracer *tracer, TraceVisitor visit, void *data) {
  reader->tracer = tracer_retain(tracer);
  tracer_count_reader(tracer, 1);
  reader->visit = visit;
  reader->data = data;
  reader->tick_ns = ticks_length_ns();
  reader->dropped = tracer->lost;
  bool more = true;
  for (const Lane *lane = tracer->lanes; more && lane; lane = lane->next)
    more = read_lane(reader, lane);
  int64_t end_ns = ticks_to_ns(tracer_end_ticks(tracer), reader->tick_ns);
  more = more && spans_finish(&reader->spans, end_ns, &reader->dropped, visit, data);
  reader->failed |= reader->spans.failed;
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
  uint64_t dropped = tracer->lost;
  for (const Lane *lane = tracer->lanes; lane; lane = lane->next) {
    Extent extent = lane_extent(lane, reader->block);
    dropped += extent.first_kept - extent.cleared;
  }
  return dropped;
}

void trace_clear(TraceReader *reader, Tracer *tracer) {
  for (Lane *lane = tracer->lanes; lane; lane = lane->next)
    lane->cleared = lane_extent(lane, reader->block).events;
  tracer->lost = 0;
  tracer->discarded = 0;
}
