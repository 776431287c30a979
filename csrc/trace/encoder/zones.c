#include "trace/encoder/encoder.h"

#include <errno.h>
#include <stdlib.h>

#include "trace/event.h"

#define CHUNK_BYTES (256U << 10)
#define MAX_FRAME_BYTES (16U << 20)
#define MAX_WAITING 256
#define PERIODS (1U << 18)

/* By track number, modulo this. Two that collide cost the older its zones. */
#define PARKING_PLACES 4096

typedef struct {
  uint64_t track;
  uint64_t ended; /* when, if a frame inside it has yet to */
  WireName name;
} Zone;

struct Parking {
  Buffer zones[PARKING_PLACES]; /* the innermost first */
};

typedef struct {
  WireName name;
  Arg value;
} Variable;

static const WireName OUTER = {7, "(outer)"};
static const WireName INNER_FRAME = {13, "(inner frame)"};

static Zone *zone_at(const Band *band, size_t index) {
  return (Zone *)(void *)band->zones.bytes + index;
}

static Zone *push(Band *band) {
  band->zones.size = band->depth * sizeof(Zone);
  if (buffer_reserve(&band->zones, sizeof(Zone))) return zone_at(band, band->depth++);
  band->score->error = ENOMEM;
  return NULL;
}

/* Opens the lowest `depth` zones on the wire. */
static void reveal(Band *band, size_t depth, uint64_t time) {
  if (depth + band->made_up > WIRE_MAX_DEPTH) depth = WIRE_MAX_DEPTH - band->made_up;
  while (band->sent < depth) wire_start_zone(&band->wire, time, &zone_at(band, band->sent++)->name);
}

static void conceal(Band *band, size_t depth, uint64_t time) {
  for (; band->sent > depth; band->sent--) wire_end_zone(&band->wire, time);
}

static bool is_sending(const Band *band) {
  return band->frame.depth ? band->frame.sending : !band->score->congested;
}

static void send_waiting(Band *band) {
  for (size_t at = 0; at < band->waiting.size; at += sizeof(Variable)) {
    const Variable *variable = (const void *)(band->waiting.bytes + at);
    wire_variable(&band->wire, 0, &variable->name, variable->value);
  }
  band->waiting.size = 0;
}

void band_spoil_frame(Band *band) {
  if (!band->frame.depth || !band->frame.sending) return;
  band->wire.bytes.size = band->frame.size_before;
  band->wire.now = band->wire.last_start = band->frame.time_before;
  band->sent = band->frame.depth - 1;
  band->frame.sending = false;
  band->score->dropped++;
}

static void open_frame(Band *band, uint64_t time, Text sample, bool kept) {
  band->frame.depth = band->depth;
  band->frame.sending = kept && !band->score->congested;
  band->score->dropped += kept && band->score->congested;
  if (!band->frame.sending) return;
  reveal(band, band->depth - 1, time);
  band->frame.start = time;
  band->frame.size_before = band->wire.bytes.size;
  band->frame.time_before = band->wire.now;
  band->frame.sampled = sample.size > 0;
  if (sample.size > 0) memcpy(band->frame.sample, sample.bytes, sample.size);
}

/* For the zone on top. */
static void open_zone(Band *band, uint64_t time, Text sample, bool kept) {
  const Score *score = band->score;
  Zone *zone = zone_at(band, band->depth - 1);
  bool named = score->frame_name.size > 0;
  if ((!named || wire_same_name(&zone->name, &score->frame_name)) &&
      (!score->frame_level || score->frame_level == band->depth + band->made_up)) {
    if (!band->frame.depth && !band->made_up && band->depth <= WIRE_MAX_DEPTH) {
      open_frame(band, time, sample, kept);
    } else if (named && score->for_despiker) {
      zone->name = INNER_FRAME; /* or Despiker would count it, and pair the threads wrongly */
    }
  }
  if (!kept || band->wire.bytes.size > MAX_FRAME_BYTES) band_spoil_frame(band);
  if (!kept || !is_sending(band)) return;
  reveal(band, band->depth, time);
  if (band->waiting.size > 0) send_waiting(band);
}

static Period period_of(const Score *score, uint64_t frame) {
  if (frame + PERIODS < score->frames) frame = score->frames - PERIODS;
  return ((const Period *)(const void *)score->periods.bytes)[frame % PERIODS];
}

uint64_t score_end(const Score *score) {
  return score->frames ? period_of(score, score->frames - 1).end : 0;
}

static void count_frame(Band *band, Period period) {
  Score *score = band->score;
  if (++band->frames <= score->frames || !score->for_despiker) return;
  if (score->frames < PERIODS) buffer_add(&score->periods, &period, sizeof period);
  if (score->periods.failed) {
    score->error = ENOMEM;
    return;
  }
  ((Period *)(void *)score->periods.bytes)[score->frames++ % PERIODS] = period;
}

static void close_zone(Band *band, uint64_t time) {
  bool ends_frame = band->depth == band->frame.depth;
  conceal(band, --band->depth, time);
  if (ends_frame) {
    band->frame.depth = 0;
    if (band->frame.sending) count_frame(band, (Period){band->frame.start, time});
  }
  while (band->depth && zone_at(band, band->depth - 1)->ended) {
    band->depth--;
    conceal(band, band->depth, zone_at(band, band->depth)->ended);
  }
  if (!band->frame.depth && band->wire.bytes.size > CHUNK_BYTES) band_flush(band, false);
}

static uint64_t top_track(const Band *band) {
  return zone_at(band, band->depth - 1)->track;
}

static void park_zone(Band *band, uint64_t time) {
  const Zone *zone = zone_at(band, band->depth - 1);
  if (!band->parking) band->parking = calloc(1, sizeof *band->parking);
  if (band->parking) {
    Buffer *place = &band->parking->zones[zone->track % PARKING_PLACES];
    if (place->size > 0 && ((const Zone *)(void *)place->bytes)->track != zone->track)
      place->size = 0;
    buffer_add(place, zone, sizeof *zone);
  }
  close_zone(band, time);
}

static Buffer *parked(const Band *band, uint64_t track) {
  Buffer *place = band->parking ? &band->parking->zones[track % PARKING_PLACES] : NULL;
  return place && place->size > 0 && ((const Zone *)(void *)place->bytes)->track == track ? place
                                                                                          : NULL;
}

static void resume_zones(Band *band, uint64_t track, uint64_t time) {
  Buffer *place = parked(band, track);
  for (Zone *zone; place && place->size > 0 && (zone = push(band));) {
    place->size -= sizeof *zone;
    memcpy(zone, place->bytes + place->size, sizeof *zone);
    open_zone(band, time, (Text){0}, true);
  }
  if (place) buffer_free(place);
}

static uint64_t frame_track(const Band *band) {
  return band->frame.depth ? zone_at(band, band->frame.depth - 1)->track : 0;
}

/* When a coroutine yields or is resumed is not recorded, only that it was between two events. */
__attribute__((noinline)) static void switch_track(Band *band, uint64_t track, uint64_t time) {
  uint64_t resumed = band->frame.depth && band->frame.sending ? band->wire.now : time;
  band->track = track;
  while (band->depth && top_track(band) && top_track(band) != track &&
         top_track(band) != frame_track(band))
    park_zone(band, resumed = time);
  resume_zones(band, track, resumed);
}

/* A coroutine that dies, or is never resumed, does not end its frame. The next one does. */
__attribute__((noinline)) static void replace_frame(Band *band, uint64_t time, Text text) {
  const Score *score = band->score;
  uint64_t abandoned = frame_track(band);
  WireName name;
  wire_name(&name, text);
  size_t level = 1;
  for (size_t i = 0; i < band->depth; i++)
    level += zone_at(band, i)->track != abandoned && !zone_at(band, i)->ended;
  if (score->frame_name.size ? !wire_same_name(&name, &score->frame_name)
                             : level != score->frame_level)
    return;
  band_spoil_frame(band);
  while (band->frame.depth || (band->depth && top_track(band) == abandoned)) park_zone(band, 0);
  if (parked(band, abandoned)) buffer_free(parked(band, abandoned));
  resume_zones(band, 0, time);
  resume_zones(band, band->track, time);
}

/* A frame that is not at its level any more has lost the zones around it with the oldest events. */
static void restore_level(Band *band, uint64_t track, Text text) {
  WireName name;
  wire_name(&name, text);
  if (!wire_same_name(&name, &band->score->frame_name)) return;
  band->lost_place = false;
  for (Zone *zone; band->depth + 1 < band->score->frame_level && (zone = push(band));)
    *zone = (Zone){track, 0, OUTER};
}

void band_begin(Band *band, uint64_t track, uint64_t time, Text name, Text sample, bool kept) {
  if (track != band->track) switch_track(band, track, time);
  if (frame_track(band) && frame_track(band) != track) replace_frame(band, time, name);
  if (band->lost_place) restore_level(band, track, name);
  Zone *zone = push(band);
  if (!zone) return;
  zone->track = track;
  zone->ended = 0;
  wire_name(&zone->name, name);
  open_zone(band, time, sample, kept);
}

void band_add_burst(Band *band, uint64_t track, Burst *burst) {
  if (!band->frame.depth || !band->frame.sending || track != band->track || band->lost_place ||
      (frame_track(band) && frame_track(band) != track) || band->sent != band->depth ||
      band->depth + BURST_DEPTH > WIRE_MAX_DEPTH || band->wire.bytes.size > MAX_FRAME_BYTES)
    return;
  burst->except = &band->score->frame_name;
  wire_add_burst(&band->wire, burst);
  Zone *zone;
  for (size_t i = 0; i < burst->depth && (zone = push(band)); i++, band->sent++) {
    zone->track = track;
    zone->ended = 0;
    wire_name(&zone->name, burst->open[i]);
  }
}

static void send_sample(Band *band, uint64_t time, Text sample, const TracerOptions *options) {
  TraceEvent frame = {.sample_begin = {(const char *)band->frame.sample, sample.size},
                      .sample_end = sample};
  for (int i = 0; i < options->gauge_count; i++) {
    Arg count = {.kind = ARG_INTEGER};
    WireName name;
    wire_name(&name, (Text){options->gauges[i].name, strlen(options->gauges[i].name)});
    if (event_count(&frame, i, &count.integer)) wire_variable(&band->wire, time, &name, count);
  }
}

void band_end(Band *band, uint64_t track, uint64_t time, Text sample,
              const TracerOptions *options) {
  if (track != band->track) switch_track(band, track, time);
  size_t depth = band->depth;
  while (depth > 0 && (zone_at(band, depth - 1)->track != track || zone_at(band, depth - 1)->ended))
    depth--;
  if (depth == 0) return;
  if (depth < band->frame.depth) { /* the frame has yielded, and its time matters more */
    zone_at(band, depth - 1)->ended = time + !time;
    return;
  }
  while (band->depth > depth) park_zone(band, time);
  if (sample.size > 0 && depth == band->frame.depth && band->frame.sending && band->frame.sampled)
    send_sample(band, time, sample, options);
  close_zone(band, time);
}

void band_counter(Band *band, uint64_t track, uint64_t time, Text name, Arg value) {
  if (track != band->track) switch_track(band, track, time);
  if (band->wire.bytes.size > MAX_FRAME_BYTES) band_spoil_frame(band);
  if (!is_sending(band)) return;
  Variable variable = {.value = value};
  wire_name(&variable.name, name);
  reveal(band, band->depth, time);
  if (band->sent + band->made_up > 0) {
    wire_variable(&band->wire, time, &variable.name, value);
    return;
  }
  for (size_t at = 0; at < band->waiting.size; at += sizeof variable) {
    Variable *older = (void *)(band->waiting.bytes + at);
    if (!wire_same_name(&older->name, &variable.name)) continue;
    older->value = value;
    return;
  }
  if (band->waiting.size < MAX_WAITING * sizeof variable)
    buffer_add(&band->waiting, &variable, sizeof variable);
}

static void clear_parking(Band *band) {
  for (int i = 0; band->parking && i < PARKING_PLACES; i++) buffer_free(&band->parking->zones[i]);
  free(band->parking);
  band->parking = NULL;
}

void band_end_zones(Band *band, uint64_t time, const uint64_t *spared) {
  while (band->depth && !(spared && top_track(band) == *spared)) close_zone(band, time);
  clear_parking(band);
}

/* Zones that are open at either end of the frame are cut there, so that they can be inside it. */
__attribute__((noinline)) void band_keep_step(Band *band, uint64_t time, uint64_t frames) {
  const Score *score = band->score;
  while (band->frames < frames && !band->frame.depth) {
    Period period = period_of(score, band->frames);
    if (time < (band->made_up ? period.end : period.start)) return;
    if (band->made_up) {
      conceal(band, 0, period.end);
      for (; band->made_up > 0; band->made_up--) wire_end_zone(&band->wire, period.end);
      band->frames++;
      reveal(band, band->depth, period.end);
      continue;
    }
    conceal(band, 0, period.start);
    for (; band->made_up + 1 < score->frame_level; band->made_up++)
      wire_start_zone(&band->wire, period.start, &OUTER);
    wire_start_zone(&band->wire, period.start,
                    score->frame_name.size ? &score->frame_name : &OUTER);
    band->made_up++;
    send_waiting(band);
    reveal(band, band->depth, period.start);
  }
}

/* Despiker holds only so many chunks. Each time that half of the rest is used, they get 8 times
 * rarer: at 60 Hz, first after half an hour. */
static bool must_hold_back(Band *band) {
  uint64_t stride = 1;
  for (uint64_t left = WIRE_MAX_CHUNKS - band->chunks; left && left <= WIRE_MAX_CHUNKS / 2;
       left *= 2)
    stride *= 8;
  return ++band->flushes_held < stride && band->wire.bytes.size <= CHUNK_BYTES;
}

__attribute__((noinline)) void band_flush(Band *band, bool last) {
  Score *score = band->score;
  Buffer *bytes = &band->wire.bytes;
  bool in_frame = band->frame.depth && band->frame.sending;
  size_t size = in_frame ? band->frame.size_before : bytes->size;
  if (bytes->failed) score->error = ENOMEM;
  if (score->error || size == 0 || (score->for_despiker && !last && must_hold_back(band))) return;
  if (score->for_despiker && band->chunks++ == WIRE_MAX_CHUNKS) {
    score->error = EFBIG;
    return;
  }
  if (!band->thread) band->thread = ++score->threads;
  wire_chunk(score->out, band->thread - 1, band->chunk_time, (Text){bytes->bytes, size});
  band->chunk_time = in_frame ? band->frame.time_before : band->wire.now;
  band->flushes_held = band->frame.size_before = 0;
  bytes->size -= size;
  memmove(bytes->bytes, bytes->bytes + size, bytes->size);
}

void band_free(Band *band) {
  clear_parking(band);
  buffer_free(&band->wire.bytes);
  buffer_free(&band->zones);
  buffer_free(&band->waiting);
}
