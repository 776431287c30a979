/* Turns a tracer's rings into whole, well-nested events, while its threads go on recording. It
 * holds one block and the zones that are open, however long the trace is. */
#ifndef LUAPERF_TRACE_READER_H
#define LUAPERF_TRACE_READER_H

#include "trace/spans.h"

typedef struct Track Track;

/* Large: put it on the heap, zeroed. */
typedef struct {
  Tracer *tracer;
  TraceVisitor visit;
  void *data;
  uint64_t dropped; /* events that are not in what was read */
  bool failed;      /* out of memory */
  /* The rest is private. */
  double tick_ns;
  Spans spans;
  const Lane *lane;
  void *tree;
  Track *track;
  Track *open_tracks;
  uint64_t ordinal;
  uint64_t first_kept;
  uint64_t last_ticks;
  int64_t number; /* for the next end */
  uint64_t block[BLOCK_WORDS];
} TraceReader;

/* Visits what is recorded now: a zone when it ends, so after those inside it. False if the visitor
 * stopped it, or memory ran out. Call trace_reader_free afterwards, also if the visitor never
 * returned. */
bool trace_read(TraceReader *reader, Tracer *tracer, TraceVisitor visit, void *data);
void trace_reader_free(TraceReader *reader);

/* These two use only the reader's block. */
uint64_t trace_dropped(TraceReader *reader, Tracer *tracer);
void trace_clear(TraceReader *reader, Tracer *tracer);

#endif
