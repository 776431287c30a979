/* Pairs the ends of async spans, which may be on different threads, so that none is unmatched.
 *
 * An async span is a named span of time that need not nest. Its ends are a `b` and an `e` event
 * with the same name and id. */
#ifndef LUAPERF_TRACE_SPANS_H
#define LUAPERF_TRACE_SPANS_H

#include "trace/event.h"

/* The ends that still lack a partner. A zeroed one is empty. */
typedef struct {
  void *tree;  /* A tsearch tree of the spans. */
  Buffer key;  /* Scratch space for a look-up. */
  bool failed; /* Whether memory ran out. */
} Spans;

/* Takes a `b` or an `e` event, and visits both once it has the pair. Returns false to stop. */
bool spans_add(Spans *spans, const TraceEvent *event, TraceVisitor visit, void *data);

/* Ends the spans that are still open, as unfinished. An end whose beginning is gone is left out,
 * and counted in `orphans`. */
bool spans_finish(Spans *spans, int64_t end_ns, uint64_t *orphans, TraceVisitor visit, void *data);

void spans_free(Spans *spans);

#endif
