/* An event as it is read back. Its texts last only for the call that hands it over. */
#ifndef LUAPERF_TRACE_EVENT_H
#define LUAPERF_TRACE_EVENT_H

#include "emit/buffer.h"
#include "trace/record.h"

/* A coroutine's track has this plus its number, which is above any thread's id. */
#define COROUTINE_TID (1 << 22)

typedef struct {
  char phase; /* Chrome's letter: X, I, C, b, e; or M, which names a track before its first event */
  Label label;
  int64_t time_ns;
  int64_t duration_ns;
  int64_t track;     /* the tid */
  int64_t thread;    /* the tid of the thread that recorded it */
  const char *flag;  /* NULL, "error", "unclosed" or "unfinished" */
  int64_t number;    /* of a frame that a flight recorder kept; else 0 */
  Text sample_begin; /* Levels, at any alignment; or absent */
  Text sample_end;
} TraceEvent;

/* Returns false to stop the reading. */
typedef bool (*TraceVisitor)(const TraceEvent *event, void *data);

/* What gauge `i` counted in a zone. False if it has no figure. */
static inline bool event_count(const TraceEvent *event, int i, int64_t *count) {
  if (event->sample_begin.size == 0 || event->sample_end.size == 0) return false;
  Level begin;
  Level end;
  memcpy(&begin, event->sample_begin.bytes + i * sizeof begin, sizeof begin);
  memcpy(&end, event->sample_end.bytes + i * sizeof end, sizeof end);
  *count = end.value - begin.value;
  return level_follows(begin, end);
}

static inline bool event_has_args(const TraceEvent *event) {
  return event->label.args.size > 0 || event->flag || event->sample_end.size > 0 || event->number;
}

/* A stack of events, with copies of their texts. */
void events_push(Buffer *stack, const TraceEvent *event);

/* The texts last until the next push. */
TraceEvent events_pop(Buffer *stack);

#endif
