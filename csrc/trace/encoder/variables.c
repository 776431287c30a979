/* Sends counters and gauges, which a stream calls variables. A variable must be inside a zone. */
#include "trace/encoder/internal.h"
#include "trace/event.h"

#define MAX_WAITING 256

typedef struct {
  WireName name;
  Arg value;
} Variable;

void encoder_send_waiting(ThreadEncoder *encoder) {
  for (size_t at = 0; at < encoder->waiting.size; at += sizeof(Variable)) {
    const Variable *variable = (const void *)(encoder->waiting.bytes + at);
    /* The wire moves the time 0 up to its own, because its time never goes back. */
    wire_variable(&encoder->wire, 0, &variable->name, variable->value);
  }
  encoder->waiting.size = 0;
}

/* Keeps a variable until a zone is open. Of several with one name, only the last is kept. */
static void add_waiting(Buffer *waiting, const Variable *variable) {
  for (size_t at = 0; at < waiting->size; at += sizeof *variable) {
    Variable *older = (void *)(waiting->bytes + at);
    if (wire_same_name(&older->name, &variable->name)) {
      older->value = variable->value;
      return;
    }
  }
  if (waiting->size < MAX_WAITING * sizeof *variable)
    buffer_add(waiting, variable, sizeof *variable);
}

void encoder_counter(ThreadEncoder *encoder, uint64_t track, uint64_t time, Text name, Arg value) {
  if (track != encoder->track) encoder_switch_track(encoder, track, time);
  if (encoder->wire.bytes.size > MAX_FRAME_BYTES) encoder_drop_frame(encoder);
  if (!is_sending(encoder)) return;
  Variable variable = {.value = value};
  wire_name(&variable.name, name);
  start_on_wire(encoder, encoder->depth, time);
  if (encoder->sent + encoder->padding > 0) {
    wire_variable(&encoder->wire, time, &variable.name, value);
  } else {
    add_waiting(&encoder->waiting, &variable);
  }
}

void encoder_number_frame(ThreadEncoder *encoder, uint64_t track, uint64_t time, int64_t number,
                          int64_t budget_ns) {
  static const WireName number_name = WIRE_NAME("frame-number");
  static const WireName budget_name = WIRE_NAME("frame-budget");
  if (track != encoder->track) encoder_switch_track(encoder, track, time);
  /* The sender may have been told to take other zones for frames than the tracer does. */
  bool ends_sent_frame = is_sending_frame(encoder) && encoder->depth == encoder->frame.depth;
  if (!ends_sent_frame) return;
  wire_variable(&encoder->wire, time, &number_name, (Arg){.kind = ARG_INTEGER, .integer = number});
  wire_variable(&encoder->wire, time, &budget_name,
                (Arg){.kind = ARG_INTEGER, .integer = budget_ns});
}

void encoder_send_gauges(ThreadEncoder *encoder, uint64_t time, Text sample,
                         const TracerOptions *options) {
  TraceEvent frame = {.sample_begin = {(const char *)encoder->frame.sample, sample.size},
                      .sample_end = sample};
  for (int i = 0; i < options->gauge_count; i++) {
    Arg count = {.kind = ARG_INTEGER};
    if (!event_count(&frame, i, &count.integer)) continue;
    WireName name;
    wire_name(&name, (Text){options->gauges[i].name, strlen(options->gauges[i].name)});
    wire_variable(&encoder->wire, time, &name, count);
  }
}
