/* Keeps the unmatched ends of async spans in a search tree, by their id and name. */
#include "trace/spans.h"

#include <search.h>
#include <stdlib.h>

/* The unmatched ends that have one name and id. */
typedef struct {
  Buffer key;
  Buffer begins; /* A stack of `b` events. */
  Buffer ends;   /* A stack of `e` events. */
} Span;

static int compare(const void *left, const void *right) {
  const Buffer *a = &((const Span *)left)->key;
  const Buffer *b = &((const Span *)right)->key;
  if (a->size != b->size) return a->size < b->size ? -1 : 1;
  return memcmp(a->bytes, b->bytes, a->size);
}

static void span_free(void *data) {
  Span *span = data;
  buffer_free(&span->key);
  buffer_free(&span->begins);
  buffer_free(&span->ends);
  free(span);
}

/* Returns the span with a label's name and id, adding it if need be, or NULL when out of memory. */
static Span *span_of(Spans *spans, const Label *label) {
  /* An encoded id includes its length, so the key needs no separator. */
  spans->key.size = 0;
  buffer_add(&spans->key, label->id.bytes, label->id.size);
  buffer_add(&spans->key, label->name.bytes, label->name.size);
  if (spans->key.failed) return NULL;
  Span **found = tfind(&(Span){.key = spans->key}, &spans->tree, compare);
  if (found) return *found;
  Span *span = calloc(1, sizeof *span);
  if (!span) return NULL;
  buffer_add(&span->key, spans->key.bytes, spans->key.size);
  const void *node = span->key.failed ? NULL : tsearch(span, &spans->tree, compare);
  if (node) return span;
  span_free(span);
  return NULL;
}

static void span_remove(Spans *spans, Span *span) {
  tdelete(span, &spans->tree, compare);
  span_free(span);
}

/* Gives the end its beginning's category, because viewers pair the two by category and the caller
 * may have given it only once. */
static bool visit_both(const TraceEvent *begin, TraceEvent end, TraceVisitor visit, void *data) {
  end.label.category = begin->label.category;
  if (end.time_ns < begin->time_ns) end.time_ns = begin->time_ns;
  return visit(begin, data) && visit(&end, data);
}

bool spans_add(Spans *spans, const TraceEvent *event, TraceVisitor visit, void *data) {
  Span *span = span_of(spans, &event->label);
  if (!span) {
    spans->failed = true;
    return false;
  }
  bool is_end = event->phase == 'e';
  Buffer *partners = is_end ? &span->begins : &span->ends;
  if (partners->size > 0) {
    size_t size_before = partners->size;
    TraceEvent partner = events_pop(partners);
    const TraceEvent *begin = is_end ? &partner : event;
    const TraceEvent *end = is_end ? event : &partner;
    if (begin->time_ns <= end->time_ns) {
      bool more = visit_both(begin, *end, visit, data);
      if (span->begins.size == 0 && span->ends.size == 0) span_remove(spans, span);
      return more;
    }
    partners->size = size_before; /* The two are no pair, so this undoes the pop. */
  }
  Buffer *unmatched = is_end ? &span->ends : &span->begins;
  events_push(unmatched, event);
  if (unmatched->failed) spans->failed = true;
  return !spans->failed;
}

bool spans_finish(Spans *spans, int64_t end_ns, uint64_t *orphans, TraceVisitor visit, void *data) {
  while (spans->tree) {
    Span *span = *(Span **)spans->tree; /* A tree's node starts with its item. */
    while (span->begins.size > 0) {
      TraceEvent begin = events_pop(&span->begins);
      TraceEvent end = {.phase = 'e',
                        .label = begin.label,
                        .time_ns = end_ns,
                        .track = begin.track,
                        .thread = begin.thread,
                        .flag = "unfinished"};
      end.label.args.size = 0;
      if (!visit_both(&begin, end, visit, data)) return false;
    }
    while (span->ends.size > 0) {
      events_pop(&span->ends);
      *orphans += 1;
    }
    span_remove(spans, span);
  }
  return true;
}

void spans_free(Spans *spans) {
  tdestroy(spans->tree, span_free);
  buffer_free(&spans->key);
  *spans = (Spans){0};
}
