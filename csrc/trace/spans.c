#include "trace/spans.h"

#include <search.h>
#include <stdlib.h>

/* The lone ends with one name and id. */
typedef struct {
  Buffer key;
  Buffer ends[2]; /* stacks of `b` and of `e` */
} Span;

static int compare(const void *left, const void *right) {
  const Buffer *a = &((const Span *)left)->key;
  const Buffer *b = &((const Span *)right)->key;
  return a->size != b->size ? (a->size > b->size) - (a->size < b->size)
                            : memcmp(a->bytes, b->bytes, a->size);
}

static void span_free(void *data) {
  Span *span = data;
  buffer_free(&span->key);
  buffer_free(&span->ends[0]);
  buffer_free(&span->ends[1]);
  free(span);
}

static Span *span_of(Spans *spans, const Label *label) {
  spans->key.size = 0;
  buffer_add(&spans->key, label->id.bytes, label->id.size); /* it encodes its own length */
  buffer_add(&spans->key, label->name.bytes, label->name.size);
  if (spans->key.failed) return NULL;
  Span **found = tfind(&(Span){.key = spans->key}, &spans->tree, compare);
  if (found) return *found;
  Span *span = calloc(1, sizeof *span);
  if (!span) return NULL;
  buffer_add(&span->key, spans->key.bytes, spans->key.size);
  if (!span->key.failed && tsearch(span, &spans->tree, compare)) return span;
  span_free(span);
  return NULL;
}

static void span_remove(Spans *spans, Span *span) {
  tdelete(span, &spans->tree, compare);
  span_free(span);
}

/* Viewers pair by category, which the caller need give only at the beginning. */
static bool visit_both(const TraceEvent *begin, TraceEvent end, TraceVisitor visit, void *data) {
  end.label.category = begin->label.category;
  if (end.time_ns < begin->time_ns) end.time_ns = begin->time_ns;
  return visit(begin, data) && visit(&end, data);
}

bool spans_add(Spans *spans, const TraceEvent *event, TraceVisitor visit, void *data) {
  Span *span = span_of(spans, &event->label);
  spans->failed |= !span;
  if (!span) return false;
  bool is_end = event->phase == 'e';
  Buffer *partners = &span->ends[!is_end];
  size_t size = partners->size;
  TraceEvent partner = size > 0 ? events_pop(partners) : *event;
  const TraceEvent *begin = is_end ? &partner : event;
  const TraceEvent *end = is_end ? event : &partner;
  if (size == 0 || end->time_ns < begin->time_ns) {
    partners->size = size;
    events_push(&span->ends[is_end], event);
    spans->failed |= span->ends[is_end].failed;
    return !spans->failed;
  }
  bool more = visit_both(begin, *end, visit, data);
  if (span->ends[0].size + span->ends[1].size == 0) span_remove(spans, span);
  return more;
}

bool spans_finish(Spans *spans, int64_t end_ns, uint64_t *orphans, TraceVisitor visit, void *data) {
  while (spans->tree) {
    Span *span = *(Span **)spans->tree;
    while (span->ends[0].size > 0) {
      TraceEvent begin = events_pop(&span->ends[0]);
      TraceEvent end = {.phase = 'e',
                        .label = begin.label,
                        .time_ns = end_ns,
                        .track = begin.track,
                        .thread = begin.thread,
                        .flag = "unfinished"};
      end.label.args.size = 0;
      if (!visit_both(&begin, end, visit, data)) return false;
    }
    for (; span->ends[1].size > 0; ++*orphans) events_pop(&span->ends[1]);
    span_remove(spans, span);
  }
  return true;
}

void spans_free(Spans *spans) {
  tdestroy(spans->tree, span_free);
  buffer_free(&spans->key);
  *spans = (Spans){0};
}
