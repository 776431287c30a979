/* Reads a tracer from Lua: as a list of events, as JSON, or into a file. */
#include <stdlib.h>

#include "agent/trace/trace.h"
#include "trace/reader.h"
#include "trace/save.h"

#define READER_TYPE "luaperf.TraceReader"

static void free_reader(TraceReader **reader) {
  if (*reader) trace_reader_free(*reader);
  free(*reader);
  *reader = NULL;
}

/* Frees the reader of push_reader, when its userdata is closed or collected. */
static int reader_close(lua_State *L) {
  free_reader(luaL_checkudata(L, 1, READER_TYPE));
  return 0;
}

/* Pushes a reader that is freed even if the running C function raises. That function must
 * otherwise free it, because before Lua 5.4 it would wait for a collection. */
static TraceReader **push_reader(lua_State *L) {
  TraceReader **reader = bind_new(L, READER_TYPE, sizeof(TraceReader *), 0);
  lua_toclose(L, -1);
  *reader = calloc(1, sizeof **reader);
  if (!*reader) luaL_error(L, "not enough memory");
  return reader;
}

/* tracer:clear() discards the events so far. */
static int clear(lua_State *L) {
  TraceReader **reader = push_reader(L);
  trace_clear(*reader, trace_check_tracer(L));
  free_reader(reader);
  return 0;
}

/* tracer:dropped() returns how many events were not kept. */
static int dropped(lua_State *L) {
  TraceReader **reader = push_reader(L);
  lua_pushinteger(L, (lua_Integer)trace_dropped(*reader, trace_check_tracer(L)));
  free_reader(reader);
  return 1;
}

/* tracer:write(path) writes the trace. Returns true, or nil, a message and an errno. */
static int write_file(lua_State *L) {
  const char *path = bind_check_text(L, 2);
  return bind_result(L, trace_save(trace_check_tracer(L), path), path);
}

/* tracer:json() returns the trace as Chrome Trace JSON. */
static int json(lua_State *L) {
  Buffer *out = bind_push_buffer(L);
  int error = chrome_encode(trace_check_tracer(L), out);
  if (error) out->failed = true;
  bind_buffer_result(L, out);
  buffer_free(out);
  return 1;
}

typedef struct {
  lua_State *L;
  TraceReader *reader;
  lua_Integer count;
} Snapshot;

static void set_text(lua_State *L, const char *key, Text text) {
  lua_pushlstring(L, text.bytes, text.size);
  lua_setfield(L, -2, key);
}

/* Sets the field `args` of the table on top to the event's arguments, gauges and flag. */
static void set_args(lua_State *L, const TraceEvent *event, const TracerOptions *options) {
  Text rest = event->label.args;
  if (rest.size > 0) {
    trace_push_arg(L, &rest);
  } else {
    lua_newtable(L);
  }
  for (int i = 0; i < options->gauge_count; i++) {
    int64_t count;
    if (event_count(event, i, &count)) bind_set_integer(L, options->gauges[i].name, count);
  }
  if (event->number) bind_set_integer(L, "frame-number", event->number);
  if (event->flag) {
    lua_pushboolean(L, true);
    lua_setfield(L, -2, event->flag);
  }
  if (event->is_cut_short) {
    lua_pushboolean(L, true);
    lua_setfield(L, -2, "unfinished");
  }
  lua_setfield(L, -2, "args");
}

/* Appends a luaperf.TraceEvent to the list on top. */
static bool add_to_snapshot(const TraceEvent *event, void *data) {
  Snapshot *snapshot = data;
  lua_State *L = snapshot->L;
  if (event->phase == 'M') return true; /* An M only names a track; see trace/event.h. */
  lua_createtable(L, 0, 7);
  set_text(L, "name", event->label.name);
  Text category = event->label.category;
  if (category.size == 0) category = (Text){"lua", strlen("lua")};
  set_text(L, "category", category);
  set_text(L, "phase", (Text){&event->phase, 1});
  bind_set_integer(L, "time", event->time_ns);
  bind_set_integer(L, "thread", event->track);
  /* An X is a zone, and only a zone has a duration. */
  if (event->phase == 'X') bind_set_integer(L, "duration", event->duration_ns);
  if (event->label.id.size > 0) {
    Text id = event->label.id;
    trace_push_arg(L, &id);
    lua_setfield(L, -2, "id");
  }
  if (event_has_args(event)) {
    set_args(L, event, &snapshot->reader->tracer->options);
  }
  snapshot->count++;
  lua_rawseti(L, -2, snapshot->count);
  return true;
}

/* tracing.snapshot(tracer) returns a list of the events, in which a zone follows those inside
 * it. */
static int snapshot(lua_State *L) {
  TraceReader **reader = push_reader(L);
  Snapshot snapshot = {L, *reader, 0};
  lua_newtable(L);
  bool complete = trace_read(snapshot.reader, trace_check_tracer(L), add_to_snapshot, &snapshot);
  free_reader(reader);
  if (!complete) luaL_error(L, "not enough memory");
  return 1;
}

void trace_add_export_functions(lua_State *L) {
  bind_class(L, READER_TYPE, NULL, reader_close);
  bind_set_function(L, "snapshot", snapshot);
}

void trace_add_export_methods(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"clear", clear}, {"dropped", dropped}, {"write", write_file}, {"json", json}, {NULL, NULL}};
  luaL_setfuncs(L, methods, 0);
}
