/* The stack of open zones, and the other things that the encoder's files share. */
#ifndef LUAPERF_TRACE_ENCODER_INTERNAL_H
#define LUAPERF_TRACE_ENCODER_INTERNAL_H

#include <errno.h>

#include "trace/encoder/encoder.h"

/* Between frames, output beyond this size goes into a chunk at once. */
#define CHUNK_BYTES (256U << 10)

/* A frame is dropped when the output that is not yet in a chunk grows beyond this size. */
#define MAX_FRAME_BYTES (16U << 20)

/* The name of a zone that is made up to put a frame at its level. */
#define OUTER_NAME WIRE_NAME("(outer)")

typedef struct {
  uint64_t track;
  uint64_t ended_at; /* It is 0, or the zone's end while a frame inside it is still open. */
  WireName name;
} OpenZone;

static inline OpenZone *zone_at(const ThreadEncoder *encoder, size_t index) {
  return (OpenZone *)(void *)encoder->zones.bytes + index;
}

static inline OpenZone *top_zone(const ThreadEncoder *encoder) {
  return zone_at(encoder, encoder->depth - 1);
}

/* Returns a new top of the stack for the caller to fill in, or NULL when out of memory. */
static inline OpenZone *push_zone(ThreadEncoder *encoder) {
  encoder->zones.size = encoder->depth * sizeof(OpenZone);
  if (!buffer_reserve(&encoder->zones, sizeof(OpenZone))) {
    encoder->shared->error = ENOMEM;
    return NULL;
  }
  encoder->depth++;
  return top_zone(encoder);
}

/* Starts zones on the wire until the lowest `depth` are open there, or it can take no more. */
static inline void start_on_wire(ThreadEncoder *encoder, size_t depth, uint64_t time) {
  if (depth + encoder->padding > WIRE_MAX_DEPTH) depth = WIRE_MAX_DEPTH - encoder->padding;
  while (encoder->sent < depth) {
    const OpenZone *zone = zone_at(encoder, encoder->sent);
    encoder->sent++;
    wire_start_zone(&encoder->wire, time, &zone->name);
  }
}

/* Ends zones on the wire until at most `depth` are open there. They stay on the stack. */
static inline void end_on_wire(ThreadEncoder *encoder, size_t depth, uint64_t time) {
  for (; encoder->sent > depth; encoder->sent--) wire_end_zone(&encoder->wire, time);
}

static inline bool is_sending_frame(const ThreadEncoder *encoder) {
  return encoder->frame.depth && encoder->frame.sending;
}

/* Returns whether an event that comes now is sent. A frame is sent whole or not at all. */
static inline bool is_sending(const ThreadEncoder *encoder) {
  if (encoder->frame.depth) return encoder->frame.sending;
  return !encoder->shared->congested;
}

/* Returns the track of the open frame, or 0 if there is none. */
static inline uint64_t frame_track(const ThreadEncoder *encoder) {
  if (!encoder->frame.depth) return 0;
  return zone_at(encoder, encoder->frame.depth - 1)->track;
}

/* Returns whether the open frame belongs to a coroutine other than `track`. */
static inline bool frame_is_in_other_coroutine(const ThreadEncoder *encoder, uint64_t track) {
  return frame_track(encoder) != 0 && frame_track(encoder) != track;
}

/* zones.c */

/* Opens the zone that has just been pushed, as a frame if it is one. */
void encoder_open_top(ThreadEncoder *encoder, uint64_t time, Text sample, bool kept);

/* Ends the top zone, and pops it. */
void encoder_close_top(ThreadEncoder *encoder, uint64_t time);

/* coroutines.c */

/* Suspends the zones of the coroutines that have yielded, and resumes those of `track`. */
void encoder_switch_track(ThreadEncoder *encoder, uint64_t track, uint64_t time);

/* Ends the top zone, and keeps it to be opened again when its coroutine goes on. */
void encoder_suspend_top(ThreadEncoder *encoder, uint64_t time);

/* A coroutine that dies, or is never resumed, does not end its frame. This drops that frame if the
 * zone that now begins on another track, named `text`, is the next one. */
void encoder_drop_abandoned_frame(ThreadEncoder *encoder, uint64_t time, Text text);

/* Frees the zones that are kept for suspended coroutines, so that none of them starts again. */
void encoder_forget_suspended(ThreadEncoder *encoder);

/* variables.c */

/* Sends the variables that came outside any zone. A zone must be open on the wire. */
void encoder_send_waiting(ThreadEncoder *encoder);

/* Sends what each gauge counted in the open frame, which ends with `sample`. */
void encoder_send_gauges(ThreadEncoder *encoder, uint64_t time, Text sample,
                         const TracerOptions *options);

/* padding.c */

/* Counts a frame that has been sent, and keeps its times if other threads may need them. */
void encoder_count_frame(ThreadEncoder *encoder, uint64_t start, uint64_t end);

#endif
