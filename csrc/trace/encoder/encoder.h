/* Encodes one thread of a stream. It takes that thread's events in order, and sends whole frames.
 *
 * A stream is the binary format of the viewer Despiker; see trace/wire.h.
 *
 * An encoder has a stack of the open zones. Only the lowest `sent` of them have been started "on
 * the wire", that is, in the output. The others are started there when something inside them is
 * sent. So any zone can be left out or interrupted, and the stream stays well nested.
 *
 * All times are in the wire's ticks. */
#ifndef LUAPERF_TRACE_ENCODER_ENCODER_H
#define LUAPERF_TRACE_ENCODER_ENCODER_H

#include "trace/tracer.h"
#include "trace/wire.h"

/* The options and totals that the encoders of one stream share. */
typedef struct {
  WireName frame_name; /* A size of 0 means any name. */
  size_t frame_level;  /* 0 means any level. */
  bool for_despiker;   /* Whether to keep to its limits, and give every thread every frame. */
  bool congested;      /* Whether the reader is behind, so that nothing new is sent. */
  Buffer *out;         /* The finished chunks are added to this. */
  uint32_t threads;    /* Counts the threads that have been given a number. */
  uint64_t frames;     /* The most frames that one encoder has sent. */
  Buffer periods;      /* When the latest of those frames started and ended. */
  uint64_t dropped;    /* Counts the frames that were left out. */
  int error;           /* It is 0 or an errno. */
} StreamState;

/* The frame that is open in an encoder. */
typedef struct {
  size_t depth; /* The depth of its zone, or 0 while no frame is open. */
  bool sending; /* It is false if the frame is being left out. */
  uint64_t start;
  size_t size_before;   /* The wire's size before the frame. Dropping the frame restores it. */
  uint64_t time_before; /* The wire's time before the frame, which is restored too. */
  GaugeReading sample[SAMPLE_MAX]; /* The gauges at its start, if it is `sampled`. */
  bool sampled;
} OpenFrame;

typedef struct SuspendedZones SuspendedZones;

/* A new encoder is zeroed, apart from `shared`. */
typedef struct {
  StreamState *shared;
  Wire wire;
  Buffer zones;              /* The stack of open zones. */
  size_t depth;              /* Counts the zones on that stack. */
  size_t sent;               /* Counts those of them that are open on the wire. */
  uint64_t track;            /* The track of the last event. */
  SuspendedZones *suspended; /* It is NULL until a zone is suspended. */
  Buffer waiting;  /* The variables that came outside any zone, and wait for the next one. */
  uint64_t frames; /* Counts the frames that have been sent. */
  size_t padding;  /* Counts the open zones on the wire that stand for another thread's frame. */
  OpenFrame frame;
  uint32_t thread;          /* Its number in the stream plus 1, or 0 until it has sent something. */
  uint64_t chunks;          /* Counts the chunks that have been sent. */
  uint64_t chunk_time;      /* The time at which the next chunk starts. */
  uint64_t flushes_skipped; /* Counts the flushes since the last chunk. */
  bool missed_events;       /* Whether the start of a zone that is still open may have been lost. */
} ThreadEncoder;

/* zones.c */

/* Begins a zone. One that is not `kept` has been cleared, or is beyond the tracer's capacity. */
void encoder_begin(ThreadEncoder *encoder, uint64_t track, uint64_t time, Text name, Text sample,
                   bool kept);

/* Ends the innermost open zone of a track. */
void encoder_end(ThreadEncoder *encoder, uint64_t track, uint64_t time, Text sample,
                 const TracerOptions *options);

/* Inside a frame that is being sent, takes as many kept records of `track` as need no special
 * handling. Elsewhere it takes none. */
void encoder_add_run(ThreadEncoder *encoder, uint64_t track, ZoneRun *run);

/* Drops the open frame, because part of it is missing or it is too large. */
void encoder_drop_frame(ThreadEncoder *encoder);

/* Ends the open zones from the top down. Unless `except` is NULL, it stops at that track's. */
void encoder_end_zones(ThreadEncoder *encoder, uint64_t time, const uint64_t *except);

void encoder_free(ThreadEncoder *encoder);

/* coroutines.c */

/* Ends a coroutine's zones at its yield, or starts them again at its resume. */
void encoder_switch(ThreadEncoder *encoder, uint64_t track, uint64_t time, Switch kind);

/* variables.c */

/* Sends a counter's value. Outside any zone, the value waits for the next one. */
void encoder_counter(ThreadEncoder *encoder, uint64_t track, uint64_t time, Text name, Arg value);

/* Sends the number that a tracer with a budget gave to the frame that ends next, and that budget.
 * They become variables of the frame. */
void encoder_number_frame(ThreadEncoder *encoder, uint64_t track, uint64_t time, int64_t number,
                          int64_t budget_ns);

/* padding.c */

/* Adds a frame for each one that only other threads have, up to `time` and a total of `frames`. */
void encoder_pad_frames(ThreadEncoder *encoder, uint64_t time, uint64_t frames);

/* Returns when the last frame of any thread ended, or 0 if there has been none. */
uint64_t last_frame_end(const StreamState *shared);

/* chunks.c */

/* Puts all but the open frame in a chunk. Unless this flush is the `last`, that may be put off. */
void encoder_flush(ThreadEncoder *encoder, bool last);

#endif
