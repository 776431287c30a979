/* Follows the lanes of some tracers, and turns what is new in them into a stream's chunks. The
 * functions that return an int return 0 or an errno.
 *
 * A stream is the binary format of the viewer Despiker, and a chunk is a piece of it with events
 * of one thread. */
#ifndef LUAPERF_TRACE_STREAM_H
#define LUAPERF_TRACE_STREAM_H

#include "trace/encoder/encoder.h"

#define STREAM_MAX_TRACERS WIRE_MAX_THREADS

typedef struct Source Source;

/* A stream is large, so allocate it zeroed on the heap. Then set the options in `shared`. */
typedef struct {
  StreamState shared;
  Tracer *tracers[STREAM_MAX_TRACERS];
  const Lane *newest[STREAM_MAX_TRACERS]; /* Each tracer's newest lane at the last update. */
  int tracer_count;
  Source *sources[WIRE_MAX_THREADS];
  int source_count;
  bool begun;                  /* Whether there has been an update. */
  uint64_t block[BLOCK_WORDS]; /* The copy of the block that is being read. */
} Stream;

/* Makes the stream follow a tracer, and keeps a reference to it. The caller must add no more than
 * STREAM_MAX_TRACERS. */
void stream_add_tracer(Stream *stream, Tracer *tracer);

/* Adds what is new since the last update to shared.out. The first adds all that is retained. */
int stream_update(Stream *stream);

/* Makes the last update, and ends the open zones. An open frame is dropped unless `keep_frame`. */
int stream_finish(Stream *stream, bool keep_frame);

/* Releases the tracers, and frees the stream itself too. */
void stream_free(Stream *stream);

/* Replaces a file with all that a tracer retains. */
int stream_write(Tracer *tracer, const char *path);

#endif
