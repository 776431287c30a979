/* Pairs the ends of async spans, which may be on different threads, so that none is left alone. */
#ifndef LUAPERF_TRACE_SPANS_H
#define LUAPERF_TRACE_SPANS_H

#include "trace/event.h"

/* All zeroes is empty. It holds only the ends that still lack a partner. */
typedef struct {
  void *tree;
  Buffer key;
  bool failed; /* out of memory */
} Spans;

/* Takes a `b` or an `e`, and hands both to the visitor once it has both. */
bool spans_add(Spans *spans, const TraceEvent *event, TraceVisitor visit, void *data);

/* Ends the spans that are still open, as unfinished. An end whose beginning is gone is left out,
 * and counted in `orphans`. */
bool spans_finish(Spans *spans, int64_t end_ns, uint64_t *orphans, TraceVisitor visit, void *data);

void spans_free(Spans *spans);

#endif
