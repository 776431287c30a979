/* Gives every thread of a stream the same number of frames. Despiker pairs the threads' frames by
 * their number, and shows no more of them than the thread with the fewest has. So a thread that
 * lacks a frame gets a made-up one, with the times of the first thread that had it. */
#include "trace/encoder/internal.h"

/* The times of this many of the latest frames are kept, in a circular array. */
#define MAX_PERIODS (1U << 18)

typedef struct {
  uint64_t start;
  uint64_t end;
} Period;

static Period *period_slot(const StreamState *shared, uint64_t frame) {
  return (Period *)(void *)shared->periods.bytes + frame % MAX_PERIODS;
}

/* Returns the times of a frame, or for one that is too old, the oldest times that are kept. */
static Period period_of(const StreamState *shared, uint64_t frame) {
  if (frame + MAX_PERIODS < shared->frames) frame = shared->frames - MAX_PERIODS;
  return *period_slot(shared, frame);
}

uint64_t last_frame_end(const StreamState *shared) {
  if (shared->frames == 0) return 0;
  return period_of(shared, shared->frames - 1).end;
}

void encoder_count_frame(ThreadEncoder *encoder, uint64_t start, uint64_t end) {
  StreamState *shared = encoder->shared;
  encoder->frames++;
  if (encoder->frames <= shared->frames || !shared->for_despiker) return;
  Period period = {start, end};
  if (shared->frames < MAX_PERIODS) buffer_add(&shared->periods, &period, sizeof period);
  if (shared->periods.failed) {
    shared->error = ENOMEM;
    return;
  }
  *period_slot(shared, shared->frames) = period;
  shared->frames++;
}

/* The zones that are open at either end of a made-up frame are cut in two there, so that one part
 * can be inside the frame. */
static void start_padding(ThreadEncoder *encoder, uint64_t time) {
  static const WireName outer = OUTER_NAME;
  const StreamState *shared = encoder->shared;
  end_on_wire(encoder, 0, time);
  for (; encoder->padding + 1 < shared->frame_level; encoder->padding++) {
    wire_start_zone(&encoder->wire, time, &outer);
  }
  const WireName *name = shared->frame_name.size > 0 ? &shared->frame_name : &outer;
  wire_start_zone(&encoder->wire, time, name);
  encoder->padding++;
  encoder_send_waiting(encoder);
  start_on_wire(encoder, encoder->depth, time);
}

static void end_padding(ThreadEncoder *encoder, uint64_t time) {
  end_on_wire(encoder, 0, time);
  for (; encoder->padding > 0; encoder->padding--) wire_end_zone(&encoder->wire, time);
  encoder->frames++;
  start_on_wire(encoder, encoder->depth, time);
}

__attribute__((noinline)) void encoder_pad_frames(ThreadEncoder *encoder, uint64_t time,
                                                  uint64_t frames) {
  while (encoder->frames < frames && !encoder->frame.depth) {
    Period period = period_of(encoder->shared, encoder->frames);
    if (encoder->padding) {
      if (time < period.end) return;
      end_padding(encoder, period.end);
    } else {
      if (time < period.start) return;
      start_padding(encoder, period.start);
    }
  }
}
