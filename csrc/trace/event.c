#include "trace/event.h"

enum { TEXTS = 5 };

/* Follows its texts on the stack. */
typedef struct {
  int64_t time_ns;
  int64_t track;
  int64_t thread;
  uint16_t sizes[TEXTS];
  char phase;
} Saved;

void events_push(Buffer *stack, const TraceEvent *event) {
  const Label *label = &event->label;
  const Text texts[TEXTS] = {label->name, label->category, label->args, label->id,
                             event->sample_begin};
  Saved saved = {.time_ns = event->time_ns,
                 .track = event->track,
                 .thread = event->thread,
                 .phase = event->phase};
  for (int i = 0; i < TEXTS; i++) {
    saved.sizes[i] = (uint16_t)texts[i].size;
    if (texts[i].size > 0) buffer_add(stack, texts[i].bytes, texts[i].size);
  }
  buffer_add(stack, &saved, sizeof saved);
}

TraceEvent events_pop(Buffer *stack) {
  Saved saved;
  stack->size -= sizeof saved;
  memcpy(&saved, stack->bytes + stack->size, sizeof saved);
  Text texts[TEXTS];
  for (int i = TEXTS - 1; i >= 0; i--) {
    stack->size -= saved.sizes[i];
    texts[i] = (Text){stack->bytes + stack->size, saved.sizes[i]};
  }
  return (TraceEvent){.phase = saved.phase,
                      .label = {texts[0], texts[1], texts[2], texts[3]},
                      .time_ns = saved.time_ns,
                      .track = saved.track,
                      .thread = saved.thread,
                      .sample_begin = texts[4]};
}
