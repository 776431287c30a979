/* An event as a reader delivers it. Its texts are valid only during the call that is given it.
 *
 * A tid is a thread's id. */
#ifndef LUAPERF_TRACE_EVENT_H
#define LUAPERF_TRACE_EVENT_H

#include "base/buffer.h"
#include "trace/record.h"

/* The tid of a coroutine's track is this plus its number, and so is above any thread's id. */
#define COROUTINE_TID (1 << 22)

typedef struct {
  /* This is Chrome's letter for the type of event: X for a zone, I for an instant, C for a counter,
   * and b or e for the ends of an async span. An M names a track before its first event. */
  char phase;
  Label label;
  int64_t time_ns;
  int64_t duration_ns;
  int64_t track;     /* The tid of the event's track. */
  int64_t thread;    /* The tid of the thread that recorded it. */
  const char *flag;  /* It is NULL, "error", "unclosed" or "unfinished". An M has "suspensions" */
                     /* if all the suspensions of its track are recorded. */
  bool is_cut_short; /* Whether an error ended it at an unknown time. It is then unfinished too. */
  int64_t number;    /* The number of a frame that was kept for being over the budget, or 0. */
  Text sample_begin; /* Each sample is empty, or an array of GaugeReading at any alignment. */
  Text sample_end;
} TraceEvent;

/* A visitor is called with each event, and returns false to stop the reading. */
typedef bool (*TraceVisitor)(const TraceEvent *event, void *data);

/* Sets `count` to what gauge `i` counted in a zone. Returns false if there is no true count. */
static inline bool event_count(const TraceEvent *event, int i, int64_t *count) {
  if (event->sample_begin.size == 0 || event->sample_end.size == 0) return false;
  GaugeReading begin;
  GaugeReading end;
  memcpy(&begin, event->sample_begin.bytes + i * sizeof begin, sizeof begin);
  memcpy(&end, event->sample_end.bytes + i * sizeof end, sizeof end);
  *count = end.value - begin.value;
  return readings_are_comparable(begin, end);
}

static inline bool event_has_args(const TraceEvent *event) {
  return event->label.args.size > 0 || event->flag || event->sample_end.size > 0 || event->number;
}

/* Pushes an event on a stack, with copies of its texts. */
void events_push(Buffer *stack, const TraceEvent *event);

/* Pops an event, whose texts are valid until the next push. */
TraceEvent events_pop(Buffer *stack);

#endif
