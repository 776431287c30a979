/* A stack of events in a byte buffer. Readers keep events there until their ends arrive. */
#include "trace/event.h"

enum { TEXTS = 5 };

/* On the stack, an event is its texts and then this trailer. */
typedef struct {
  int64_t time_ns;
  int64_t track;
  int64_t thread;
  uint16_t sizes[TEXTS];
  char phase;
} Trailer;

void events_push(Buffer *stack, const TraceEvent *event) {
  const Label *label = &event->label;
  const Text texts[TEXTS] = {label->name, label->category, label->args, label->id,
                             event->sample_begin};
  Trailer trailer = {.time_ns = event->time_ns,
                     .track = event->track,
                     .thread = event->thread,
                     .phase = event->phase};
  for (int i = 0; i < TEXTS; i++) {
    trailer.sizes[i] = (uint16_t)texts[i].size;
    if (texts[i].size > 0) buffer_add(stack, texts[i].bytes, texts[i].size);
  }
  buffer_add(stack, &trailer, sizeof trailer);
}

TraceEvent events_pop(Buffer *stack) {
  Trailer trailer;
  stack->size -= sizeof trailer;
  memcpy(&trailer, stack->bytes + stack->size, sizeof trailer);
  Text texts[TEXTS];
  for (int i = TEXTS - 1; i >= 0; i--) {
    stack->size -= trailer.sizes[i];
    texts[i] = (Text){stack->bytes + stack->size, trailer.sizes[i]};
  }
  return (TraceEvent){.phase = trailer.phase,
                      .label = {texts[0], texts[1], texts[2], texts[3]},
                      .time_ns = trailer.time_ns,
                      .track = trailer.track,
                      .thread = trailer.thread,
                      .sample_begin = texts[4]};
}
