/* Implements the recording calls of luaperf.h. */
#include "trace/api.h"

#include "trace/args.h"
#include "trace/record.h"

/* Returns the lane to record in, or NULL if nothing is being recorded. C code records on the
 * thread's own track, where its zones nest with those of the main coroutine. */
static Lane *own_lane(void) {
  if (!trace_is_active()) return NULL;
  Lane *lane = trace_cached_lane();
  if (!lane) lane = trace_lane();
  if (lane) record_use_stack(lane, &lane->own_stack, NULL);
  return lane;
}

static Text text_of(const char *string) {
  return (Text){string, string ? strlen(string) : 0};
}

static Label label_of(const char *name, const char *category) {
  return (Label){.name = text_of(name ? name : ""), .category = text_of(category)};
}

static void enter(const char *name, const char *category) {
  Lane *lane = own_lane();
  if (!lane) return;
  Label label = label_of(name, category);
  if (category) {
    record_begin_any(lane, &label, 0);
  } else {
    record_begin(lane, label.name, 0);
  }
}

static void leave(void) {
  Lane *lane = own_lane();
  if (lane) record_leave(lane);
}

static void instant(const char *name, const char *category) {
  Lane *lane = own_lane();
  if (!lane) return;
  Label label = label_of(name, category);
  record_event(lane, TAG_INSTANT, &label);
}

static void counter(const char *name, double value) {
  Lane *lane = own_lane();
  Label label = label_of(name, NULL);
  if (lane) record_counter(lane, &label, (Arg){.kind = ARG_FLOAT, .real = value});
}

static void record_async(Tag tag, const char *name, int64_t id, const char *category) {
  Lane *lane = own_lane();
  if (!lane) return;
  Args encoded;
  encoded.size = 0;
  args_add(&encoded, (Arg){.kind = ARG_INTEGER, .integer = id});
  Label label = label_of(name, category);
  label.id = args_text(&encoded);
  record_event(lane, tag, &label);
}

static void async_begin(const char *name, int64_t id, const char *category) {
  record_async(TAG_ASYNC_BEGIN, name, id, category);
}

static void async_end(const char *name, int64_t id, const char *category) {
  record_async(TAG_ASYNC_END, name, id, category);
}

const luaperf_Trace trace_api = {
    .size = sizeof trace_api,
    .enter = enter,
    .leave = leave,
    .instant = instant,
    .counter = counter,
    .async_begin = async_begin,
    .async_end = async_end,
};
