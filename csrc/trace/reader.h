/* Turns a tracer's rings into whole, well-nested events, while its threads go on recording. It
 * holds one block and the zones that are open, however long the trace is. */
#ifndef LUAPERF_TRACE_READER_H
#define LUAPERF_TRACE_READER_H

#include "trace/spans.h"

typedef struct Track Track;

/* A reader is large, so allocate it on the heap. It must start zeroed. */
typedef struct {
  Tracer *tracer;
  TraceVisitor visit;
  void *data;
  bool with_suspensions; /* Whether to visit each suspension of a zone, as a zone inside it. */
  uint64_t dropped;      /* Counts the events that were recorded and not visited. */
  bool failed;           /* Whether memory ran out. */

  /* Only reader.c uses the other fields. */
  double tick_ns;
  Spans spans;
  const Lane *lane;   /* The lane that is being read. */
  void *tree;         /* A tsearch tree of that lane's tracks. */
  Track *track;       /* The track of the next record. */
  Track *open_tracks; /* A list of the tracks that may have open zones. */
  uint64_t ordinal;   /* The ordinal of the next event. */
  uint64_t first_kept;
  uint64_t last_ticks;
  int64_t number; /* The frame number of the next zone to end, or 0. */
  uint64_t block[BLOCK_WORDS];
} TraceReader;

/* Visits all that is recorded now. A zone is visited when it ends, and so after those inside it.
 * Returns false if the visitor stopped the reading or memory ran out. Call trace_reader_free
 * afterwards, even if the visitor raised an error and never returned. */
bool trace_read(TraceReader *reader, Tracer *tracer, TraceVisitor visit, void *data);
void trace_reader_free(TraceReader *reader);

/* trace_dropped returns how many events were not kept, and trace_clear discards the events so far.
 * Both use the reader only as scratch space. */
uint64_t trace_dropped(TraceReader *reader, Tracer *tracer);
void trace_clear(TraceReader *reader, Tracer *tracer);

#endif
