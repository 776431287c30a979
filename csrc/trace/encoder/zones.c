/* Begins and ends the zones of an encoder, and decides which of them are frames. */
#include "trace/encoder/internal.h"

void encoder_drop_frame(ThreadEncoder *encoder) {
  if (!is_sending_frame(encoder)) return;
  OpenFrame *frame = &encoder->frame;
  encoder->wire.bytes.size = frame->size_before;
  encoder->wire.now = frame->time_before;
  encoder->wire.last_start = frame->time_before;
  encoder->sent = frame->depth - 1;
  frame->sending = false;
  encoder->shared->dropped++;
}

static void open_frame(ThreadEncoder *encoder, uint64_t time, Text sample, bool kept) {
  OpenFrame *frame = &encoder->frame;
  StreamState *shared = encoder->shared;
  frame->depth = encoder->depth;
  frame->sending = kept && !shared->congested;
  if (kept && shared->congested) shared->dropped++;
  if (!frame->sending) return;
  /* The zones around the frame start first, so that dropping the frame leaves them open. */
  start_on_wire(encoder, encoder->depth - 1, time);
  frame->start = time;
  frame->size_before = encoder->wire.bytes.size;
  frame->time_before = encoder->wire.now;
  frame->sampled = sample.size > 0;
  if (frame->sampled) memcpy(frame->sample, sample.bytes, sample.size);
}

/* Returns whether the top zone has the name and the level of a frame. */
static bool top_looks_like_frame(const ThreadEncoder *encoder) {
  const StreamState *shared = encoder->shared;
  const WireName *name = &top_zone(encoder)->name;
  if (shared->frame_name.size > 0 && !wire_same_name(name, &shared->frame_name)) return false;
  return shared->frame_level == 0 || shared->frame_level == encoder->depth + encoder->padding;
}

void encoder_open_top(ThreadEncoder *encoder, uint64_t time, Text sample, bool kept) {
  static const WireName inner_frame = WIRE_NAME("(inner frame)");
  const StreamState *shared = encoder->shared;
  if (top_looks_like_frame(encoder)) {
    bool inside_frame = encoder->frame.depth || encoder->padding;
    if (!inside_frame && encoder->depth <= WIRE_MAX_DEPTH) {
      open_frame(encoder, time, sample, kept);
    } else if (shared->frame_name.size > 0 && shared->for_despiker) {
      /* Under its own name Despiker would count it, and pair the threads' frames wrongly. */
      top_zone(encoder)->name = inner_frame;
    }
  }
  if (!kept || encoder->wire.bytes.size > MAX_FRAME_BYTES) encoder_drop_frame(encoder);
  if (!kept || !is_sending(encoder)) return;
  start_on_wire(encoder, encoder->depth, time);
  if (encoder->waiting.size > 0) encoder_send_waiting(encoder);
}

void encoder_close_top(ThreadEncoder *encoder, uint64_t time) {
  OpenFrame *frame = &encoder->frame;
  bool ends_frame = encoder->depth == frame->depth;
  encoder->depth--;
  end_on_wire(encoder, encoder->depth, time);
  if (ends_frame) {
    frame->depth = 0;
    if (frame->sending) encoder_count_frame(encoder, frame->start, time);
  }
  /* Zones that were only waiting for this one end too. */
  while (encoder->depth > 0 && top_zone(encoder)->ended_at) {
    uint64_t ended_at = top_zone(encoder)->ended_at;
    encoder->depth--;
    end_on_wire(encoder, encoder->depth, ended_at);
  }
  if (!frame->depth && encoder->wire.bytes.size > CHUNK_BYTES) encoder_flush(encoder, false);
}

/* The starts of the zones around a frame may have been lost with the ring's oldest events. If the
 * zone named `text` is a frame, this makes up as many zones as put it back at its level. */
static void restore_frame_level(ThreadEncoder *encoder, uint64_t track, Text text) {
  WireName name;
  wire_name(&name, text);
  if (!wire_same_name(&name, &encoder->shared->frame_name)) return;
  encoder->missed_events = false;
  while (encoder->depth + 1 < encoder->shared->frame_level) {
    OpenZone *zone = push_zone(encoder);
    if (!zone) return;
    *zone = (OpenZone){.track = track, .name = OUTER_NAME};
  }
}

/* Pushes a zone without starting it on the wire. Returns false when out of memory. */
static bool push_named_zone(ThreadEncoder *encoder, uint64_t track, Text name) {
  OpenZone *zone = push_zone(encoder);
  if (!zone) return false;
  zone->track = track;
  zone->ended_at = 0;
  wire_name(&zone->name, name);
  return true;
}

void encoder_begin(ThreadEncoder *encoder, uint64_t track, uint64_t time, Text name, Text sample,
                   bool kept) {
  if (track != encoder->track) encoder_switch_track(encoder, track, time);
  if (frame_is_in_other_coroutine(encoder, track))
    encoder_drop_abandoned_frame(encoder, time, name);
  if (encoder->missed_events) restore_frame_level(encoder, track, name);
  if (!push_named_zone(encoder, track, name)) return;
  encoder_open_top(encoder, time, sample, kept);
}

/* Returns whether encoder_begin would do no more with an ordinary zone than send it. */
static bool can_take_run(const ThreadEncoder *encoder, uint64_t track) {
  if (!is_sending_frame(encoder) || track != encoder->track || encoder->missed_events) return false;
  if (frame_is_in_other_coroutine(encoder, track) || encoder->sent != encoder->depth) return false;
  return encoder->depth + RUN_MAX_DEPTH <= WIRE_MAX_DEPTH &&
         encoder->wire.bytes.size <= MAX_FRAME_BYTES;
}

void encoder_add_run(ThreadEncoder *encoder, uint64_t track, ZoneRun *run) {
  if (!can_take_run(encoder, track)) return;
  run->stop_name = &encoder->shared->frame_name;
  wire_add_run(&encoder->wire, run);
  for (size_t i = 0; i < run->depth; i++) {
    if (!push_named_zone(encoder, track, run->open[i])) return;
    encoder->sent++;
  }
}

/* Returns the depth of a track's innermost zone that has not ended, or 0 if it has none. */
static size_t innermost_depth(const ThreadEncoder *encoder, uint64_t track) {
  for (size_t depth = encoder->depth; depth > 0; depth--) {
    const OpenZone *zone = zone_at(encoder, depth - 1);
    if (zone->track == track && !zone->ended_at) return depth;
  }
  return 0;
}

void encoder_end(ThreadEncoder *encoder, uint64_t track, uint64_t time, Text sample,
                 const TracerOptions *options) {
  const OpenFrame *frame = &encoder->frame;
  if (track != encoder->track) encoder_switch_track(encoder, track, time);
  size_t depth = innermost_depth(encoder, track);
  if (depth == 0) return;
  if (depth < frame->depth) {
    /* A frame inside this zone has yielded. The frame's time matters more, so the zone waits. */
    zone_at(encoder, depth - 1)->ended_at = time > 0 ? time : 1; /* 0 would mean not ended. */
    return;
  }
  while (encoder->depth > depth) encoder_suspend_top(encoder, time);
  bool has_gauges = sample.size > 0 && depth == frame->depth && frame->sending && frame->sampled;
  if (has_gauges) encoder_send_gauges(encoder, time, sample, options);
  encoder_close_top(encoder, time);
}

void encoder_end_zones(ThreadEncoder *encoder, uint64_t time, const uint64_t *except) {
  while (encoder->depth > 0) {
    if (except && top_zone(encoder)->track == *except) break;
    encoder_close_top(encoder, time);
  }
  encoder_forget_suspended(encoder);
}

void encoder_free(ThreadEncoder *encoder) {
  encoder_forget_suspended(encoder);
  buffer_free(&encoder->wire.bytes);
  buffer_free(&encoder->zones);
  buffer_free(&encoder->waiting);
}
