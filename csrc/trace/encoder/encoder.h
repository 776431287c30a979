/* One thread of a stream. It takes that thread's events in their order, and sends whole frames.
 *
 * A band has a stack of the zones that are open, of which only the lowest `sent` are open on the
 * wire. The others are started there when something in them is sent. So any zone can be left out
 * or interrupted, and the stream stays well nested.
 *
 * Coroutines share their thread's stack, since Despiker shows nothing unless each of its threads
 * has every frame. The zones of one that is suspended are parked, and go on when it does. */
#ifndef LUAPERF_TRACE_BAND_H
#define LUAPERF_TRACE_BAND_H

#include "trace/tracer.h"
#include "trace/wire.h"

typedef struct {
  uint64_t start, end;
} Period;

/* What the bands of a stream share. */
typedef struct {
  WireName frame_name; /* of size 0 for any */
  size_t frame_level;  /* 0 is any */
  bool for_despiker;   /* keep to its limits, and give every band every frame */
  bool congested;      /* the reader is behind, so nothing new is sent */
  Buffer *out;         /* gets the chunks */
  uint32_t threads;    /* numbered so far */
  uint64_t frames;     /* the most that one band has sent */
  Buffer periods;      /* of the latest of those */
  uint64_t dropped;    /* frames */
  int error;
} Score;

typedef struct Parking Parking;

/* All zeroes, but for `score`, is a new one. */
typedef struct {
  Score *score;
  Wire wire;
  Buffer zones;
  size_t depth, sent;
  uint64_t track;
  Parking *parking;
  Buffer waiting; /* variables that came outside any zone */
  uint64_t frames;
  size_t made_up; /* zones on the wire that stand for another band's frame */
  struct {
    size_t depth; /* 0 while none is open */
    bool sending;
    uint64_t start;
    size_t size_before;
    uint64_t time_before;
    Level sample[SAMPLE_MAX];
    bool sampled;
  } frame;
  uint32_t thread; /* its number in the stream, plus 1; 0 until it has sent something */
  uint64_t chunks, chunk_time, flushes_held;
  bool lost_place; /* the start of a zone that is open may be gone */
} Band;

/* Times are the wire's. An event that is not `kept` has been cleared, or is beyond the capacity. */
void band_begin(Band *band, uint64_t track, uint64_t time, Text name, Text sample, bool kept);
void band_end(Band *band, uint64_t track, uint64_t time, Text sample, const TracerOptions *options);
void band_counter(Band *band, uint64_t track, uint64_t time, Text name, Arg value);

/* Inside a frame that is being sent, takes as many kept records of `track` as need no thought. */
void band_add_burst(Band *band, uint64_t track, Burst *burst);

/* The open frame is not whole, and is dropped. */
void band_spoil_frame(Band *band);

/* Ends the open zones: all of them, or those of the other tracks than `*spared`. */
void band_end_zones(Band *band, uint64_t time, const uint64_t *spared);

/* Gives it, up to `time` and a total of `frames`, a frame for each that only other bands have. */
void band_keep_step(Band *band, uint64_t time, uint64_t frames);

/* When the last frame of any band ended. */
uint64_t score_end(const Score *score);

/* Puts all but the open frame in a chunk. */
void band_flush(Band *band, bool last);

void band_free(Band *band);

#endif
