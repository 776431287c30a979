/* Writes the events that a TraceReader visits as JSON. */
#include "trace/chrome.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/format_version.h"
#include "base/io.h"
#include "base/number.h"
#include "base/self.h"
#include "base/text.h"
#include "trace/args.h"
#include "trace/reader.h"

/* A file is written in pieces of about this size. */
#define PIECE_BYTES 65536

/* This is enough room for all of an event but its texts. */
#define FIXED_BYTES 160

#define ADD(out, literal) buffer_add(out, literal, sizeof(literal) - 1)

typedef struct {
  TraceReader reader;
  Buffer *out;
  int fd; /* It is -1 to keep everything in `out`. */
  int error;
  pid_t pid;
  int64_t track; /* The track of the last event. */
  Buffer ids;    /* The JSON of that track's pid and tid, ready to copy. */
} Writer;

/* The put functions write where room has been reserved, and return the end of what they wrote. */
static char *put(char *at, const char *bytes, size_t size) {
  return (char *)memcpy(at, bytes, size) + size;
}

#define PUT(at, literal) put(at, literal, sizeof(literal) - 1)

/* Writes three decimals with integer arithmetic, so that no rounding can break the nesting. */
static char *put_microseconds(char *at, int64_t ns) {
  uint32_t fraction = (uint32_t)(ns % 1000);
  at = number_put_unsigned(at, (uint64_t)(ns / 1000));
  at[0] = '.';
  at[1] = (char)('0' + fraction / 100);
  at[2] = (char)('0' + fraction / 10 % 10);
  at[3] = (char)('0' + fraction % 10);
  return at + 4;
}

static void add_text(Buffer *out, Text text) {
  text_add_json(out, text.bytes, text.size);
}

static bool add_members(Buffer *out, Text *rest, bool keyed);

/* Adds one value. If it starts a table, the members are taken from `rest`. */
static void add_value(Buffer *out, Arg value, Text *rest) {
  if (value.kind == ARG_OBJECT || value.kind == ARG_LIST) {
    buffer_add_char(out, value.kind == ARG_LIST ? '[' : '{');
    add_members(out, rest, value.kind == ARG_OBJECT);
    buffer_add_char(out, value.kind == ARG_LIST ? ']' : '}');
  } else if (value.kind == ARG_STRING) {
    add_text(out, value.text);
  } else if (value.kind == ARG_INTEGER) {
    number_add_integer(out, value.integer);
  } else if (value.kind == ARG_FLOAT && isfinite(value.real)) {
    number_add_float(out, value.real);
  } else if (value.kind == ARG_FLOAT) {
    buffer_add_text(out, "null");
  } else {
    buffer_add_text(out, value.kind == ARG_TRUE ? "true" : "false");
  }
}

/* Adds a key or an id, which must be a string in JSON whatever its type was. */
static void add_quoted(Buffer *out, Arg value) {
  if (value.kind != ARG_STRING) buffer_add_char(out, '"');
  add_value(out, value, &(Text){0});
  if (value.kind != ARG_STRING) buffer_add_char(out, '"');
}

/* Adds a table's members, with their keys if `keyed`. Returns whether there were any. */
static bool add_members(Buffer *out, Text *rest, bool keyed) {
  bool any = false;
  while (true) {
    Arg key = args_next(rest);
    if (key.kind == ARG_END) break;
    if (any) buffer_add_char(out, ',');
    any = true;
    if (keyed) {
      add_quoted(out, key);
      buffer_add_char(out, ':');
    }
    add_value(out, args_next(rest), rest);
  }
  return any;
}

/* Starts a member of an object. `any` says whether one came before it, and is then set. */
static void add_key(Buffer *out, const char *key, bool *any) {
  if (*any) buffer_add_char(out, ',');
  text_add_json(out, key, strlen(key));
  buffer_add_char(out, ':');
  *any = true;
}

static void add_args(Buffer *out, const TraceEvent *event, const TracerOptions *options) {
  Text rest = event->label.args;
  ADD(out, ",\"args\":{");
  args_next(&rest); /* Skips the start of the table. */
  bool any = add_members(out, &rest, true);
  for (int i = 0; i < options->gauge_count; i++) {
    int64_t count;
    if (!event_count(event, i, &count)) continue;
    add_key(out, options->gauges[i].name, &any);
    number_add_integer(out, count);
  }
  if (event->number) {
    add_key(out, "frame-number", &any);
    number_add_integer(out, event->number);
  }
  if (event->flag) {
    add_key(out, event->flag, &any);
    ADD(out, "true");
  }
  if (event->is_cut_short) ADD(out, ",\"unfinished\":true");
  buffer_add_char(out, '}');
}

static void add_ids(Buffer *out, pid_t pid, int64_t track) {
  ADD(out, ",\"pid\":");
  number_add_integer(out, pid);
  ADD(out, ",\"tid\":");
  number_add_integer(out, track);
}

static void add_track_name(Buffer *out, pid_t pid, const TraceEvent *event) {
  ADD(out, ",\n{\"name\":\"thread_name\",\"cat\":\"__metadata\",\"ph\":\"M\",\"ts\":0");
  add_ids(out, pid, event->track);
  ADD(out, ",\"args\":{\"name\":");
  if (event->track == event->thread) {
    add_text(out, event->label.name);
  } else {
    ADD(out, "\"coroutine ");
    number_add_integer(out, event->track - COROUTINE_TID);
    ADD(out, "\",\"thread\":");
    number_add_integer(out, event->thread);
    if (event->flag) ADD(out, ",\"suspensions\":true");
  }
  ADD(out, "}}");
}

static void add_event(Writer *writer, const TraceEvent *event) {
  Buffer *out = writer->out;
  if (event->track != writer->track) {
    writer->track = event->track;
    writer->ids.size = 0;
    add_ids(&writer->ids, writer->pid, event->track);
  }
  ADD(out, ",\n{\"name\":");
  add_text(out, event->label.name);
  if (event->label.category.size > 0) {
    ADD(out, ",\"cat\":");
    add_text(out, event->label.category);
  }
  if (writer->ids.failed) out->failed = true;
  if (!buffer_reserve(out, FIXED_BYTES)) return;
  char *at = out->bytes + out->size;
  if (event->label.category.size == 0) at = PUT(at, ",\"cat\":\"lua\"");
  at = PUT(at, ",\"ph\":\"");
  *at++ = event->phase;
  at = PUT(at, "\",\"ts\":");
  at = put_microseconds(at, event->time_ns);
  if (event->phase == 'X') {
    at = PUT(at, ",\"dur\":");
    at = put_microseconds(at, event->duration_ns);
  }
  /* An instant has a scope, and "t" limits it to its thread. */
  if (event->phase == 'I') at = PUT(at, ",\"s\":\"t\"");
  at = put(at, writer->ids.bytes, writer->ids.size);
  out->size = (size_t)(at - out->bytes);
  if (event->label.id.size > 0) {
    ADD(out, ",\"id\":");
    add_quoted(out, args_first(event->label.id));
  }
  if (event_has_args(event)) {
    add_args(out, event, &writer->reader.tracer->options);
  }
  buffer_add_char(out, '}');
}

/* Writes the buffer to the file, if there is one, once it has more than `above` bytes. Returns
 * false after any error. */
static bool flush(Writer *writer, size_t above) {
  Buffer *out = writer->out;
  if (out->failed) writer->error = ENOMEM;
  if (!writer->error && writer->fd >= 0 && out->size > above) {
    writer->error = io_write(writer->fd, out->bytes, out->size);
    out->size = 0;
  }
  return !writer->error;
}

static bool visit(const TraceEvent *event, void *data) {
  Writer *writer = data;
  if (event->phase == 'M') {
    add_track_name(writer->out, writer->pid, event);
  } else {
    add_event(writer, event);
  }
  return flush(writer, PIECE_BYTES);
}

/* Perfetto takes a file for JSON only if it starts with `{"`. The event that names the process
 * keeps the list from ever being empty. */
static void add_opening(Buffer *out, pid_t pid, const char *program) {
  ADD(out, "{\"traceEvents\":[\n");
  ADD(out, "{\"name\":\"process_name\",\"cat\":\"__metadata\",\"ph\":\"M\",\"ts\":0");
  add_ids(out, pid, pid);
  ADD(out, ",\"args\":{\"name\":");
  text_add_json(out, program, strlen(program));
  ADD(out, "}}");
}

static void add_closing(Buffer *out, const Tracer *tracer, uint64_t dropped) {
  const TracerOptions *options = &tracer->options;
  ADD(out, "\n],\n\"displayTimeUnit\":\"ns\",\n\"metadata\":{\"luaperf\":{\"format\":");
  number_add_integer(out, TRACE_FORMAT_VERSION);
  ADD(out, ",\"dropped\":");
  number_add_integer(out, (int64_t)dropped);
  ADD(out, ",\"frame\":");
  add_text(out, options->frame);
  ADD(out, ",\"frame_level\":");
  number_add_integer(out, (int64_t)options->frame_level);
  if (options->budget_ns > 0) {
    ADD(out, ",\"budget_ns\":");
    number_add_integer(out, options->budget_ns);
    ADD(out, ",\"frames_within_budget\":");
    number_add_integer(out, (int64_t)tracer->status->discarded);
  }
  ADD(out, ",\"missing\":");
  buffer_add_text(out, options->missing);
  ADD(out, "}}}\n");
}

static int export_to(Tracer *tracer, Buffer *out, int fd) {
  Writer *writer = calloc(1, sizeof *writer);
  if (!writer) return ENOMEM;
  writer->out = out;
  writer->fd = fd;
  writer->reader.with_suspensions = true;
  writer->pid = tracer->pid ? tracer->pid : self_pid();
  const char *program = tracer->pid ? tracer->status->program : program_invocation_short_name;
  add_opening(out, writer->pid, program);
  bool complete = trace_read(&writer->reader, tracer, visit, writer);
  if (complete) {
    add_closing(out, tracer, writer->reader.dropped);
    flush(writer, 0);
  }
  int error = writer->reader.failed ? ENOMEM : writer->error;
  trace_reader_free(&writer->reader);
  buffer_free(&writer->ids);
  free(writer);
  return error;
}

int chrome_encode(Tracer *tracer, Buffer *out) {
  return export_to(tracer, out, -1);
}

static int fill_file(int fd, void *tracer) {
  Buffer out = {0};
  int error = export_to(tracer, &out, fd);
  buffer_free(&out);
  return error;
}

int chrome_write(Tracer *tracer, const char *path) {
  return file_replace_with(path, fill_file, tracer);
}
