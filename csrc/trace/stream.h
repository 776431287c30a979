/* Follows the lanes of some tracers, and turns what is new in them into a stream's chunks. */
#ifndef LUAPERF_TRACE_STREAM_H
#define LUAPERF_TRACE_STREAM_H

#include "trace/encoder/encoder.h"

#define STREAM_MAX_TRACERS WIRE_MAX_THREADS

typedef struct Source Source;

/* Large: put it on the heap, zeroed, and then set the options in `score`. */
typedef struct {
  Score score;
  Tracer *tracers[STREAM_MAX_TRACERS];
  const Lane *newest[STREAM_MAX_TRACERS]; /* of each, the last lane that was looked at */
  int tracer_count;
  Source *sources[WIRE_MAX_THREADS];
  int source_count;
  bool begun;
  uint64_t block[BLOCK_WORDS];
} Stream;

void stream_add_tracer(Stream *stream, Tracer *tracer);

/* Adds to score.out what was recorded since the last time; at first, all that is retained. */
int stream_update(Stream *stream);

/* The last update. It ends the zones that are open, a frame among them only if `keep_frame`. */
int stream_finish(Stream *stream, bool keep_frame);

void stream_free(Stream *stream);

/* Replaces a file with all that a tracer retains. */
int stream_write(Tracer *tracer, const char *path);

#endif
