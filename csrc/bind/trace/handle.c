/* A tracer from Lua: making, switching, installing and reading it. */
#include <stdlib.h>

#include "bind/trace/trace.h"
#include "trace/api.h"
#include "trace/write_at_exit.h"
#include "trace/reader.h"
#include "trace/save.h"

#define READER_TYPE "luaperf.TraceReader"
#define HANDLES "luaperf.tracers"

static Tracer *check_tracer(lua_State *L) {
  const TracerHandle *handle = luaL_checkudata(L, 1, TRACER_TYPE);
  if (!handle->tracer) luaL_error(L, "the tracer is closed");
  return handle->tracer;
}

/* Pushes an empty handle, before there is a reference that an error could leak. */
static TracerHandle *push_handle(lua_State *L) {
  return bind_new(L, TRACER_TYPE, sizeof(TracerHandle), 1);
}

/* Returns the handle on top, or the one that this state already has for its tracer, or nil. */
static int canonical_handle(lua_State *L) {
  const Tracer *tracer = ((TracerHandle *)lua_touserdata(L, -1))->tracer;
  lua_getfield(L, LUA_REGISTRYINDEX, HANDLES);
  lua_rawgetp(L, -1, tracer);
  const TracerHandle *known = lua_touserdata(L, -1);
  if (!tracer || (known && known->tracer == tracer)) return 1;
  lua_pushvalue(L, -3);
  lua_rawsetp(L, -3, tracer);
  lua_pop(L, 2);
  return 1;
}

/* Copies the string on top to the end of the tracer's own, and pops it. */
static Text keep_string(lua_State *L, char **end, const char *limit) {
  Text text;
  const char *bytes = luaL_checklstring(L, -1, &text.size);
  if (text.size >= (size_t)(limit - *end)) luaL_error(L, "the tracer's options are too long");
  text.bytes = memcpy(*end, bytes, text.size + 1);
  *end += text.size + 1;
  lua_pop(L, 1);
  return text;
}

static void read_gauge(lua_State *L, Gauge *gauge) {
  static const char *const kinds[] = {
      "task-clock",      "page-faults", "context-switches", "system-time", "kernel",
      "lua.allocations", "lua.bytes",   "lua.collections",  "lua.freed",   NULL};
  int index = lua_gettop(L);
  lua_getfield(L, index, "kind");
  gauge->kind = (GaugeKind)luaL_checkoption(L, -1, NULL, kinds);
  gauge->attr = bind_event_attr(L, index);
  lua_settop(L, index);
}

static void read_options(lua_State *L, TracerOptions *options) {
  size_t size = (size_t)bind_integer_field(L, 1, "string_bytes", 0);
  char *end = options->strings = malloc(size);
  if (!end) {
    luaL_error(L, "not enough memory");
    return;
  }
  const char *limit = end + size;
  options->capacity = (uint64_t)bind_integer_field(L, 1, "capacity", 1);
  options->frame_level = (uint64_t)bind_integer_field(L, 1, "frame_level", 0);
  options->budget_ns = bind_integer_field(L, 1, "budget_ns", 0);
  if (options->budget_ns > 0)
    options->budget_ticks = 1 + (uint64_t)((double)options->budget_ns / ticks_length_ns());
  lua_getfield(L, 1, "frame");
  options->frame = keep_string(L, &end, limit);
  lua_getfield(L, 1, "missing");
  options->missing = keep_string(L, &end, limit).bytes;
  lua_getfield(L, 1, "zones");
  for (int i = 0; i < TRACE_MAX_CHOSEN && i < luaL_len(L, -1); options->chosen_count = ++i) {
    lua_geti(L, -1, i + 1);
    options->chosen[i] = keep_string(L, &end, limit);
  }
  lua_getfield(L, 1, "gauges");
  for (int i = 0; i < SAMPLE_MAX && i < luaL_len(L, -1); options->gauge_count = ++i) {
    lua_geti(L, -1, i + 1);
    read_gauge(L, &options->gauges[i]);
    if (options->gauges[i].kind > GAUGE_KERNEL) options->read_vm = trace_read_vm;
    lua_getfield(L, -1, "name");
    options->gauges[i].name = keep_string(L, &end, limit).bytes;
    lua_pop(L, 1);
  }
  lua_pop(L, 2);
}

static int new_tracer(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  TracerHandle *handle = push_handle(L);
  handle->tracer = tracer_new();
  if (!handle->tracer) return luaL_error(L, "not enough memory");
  read_options(L, &handle->tracer->options);
  return canonical_handle(L);
}

static int replace_installed(lua_State *L, bool with_self) {
  TracerHandle *before = push_handle(L);
  before->tracer = trace_install(with_self ? check_tracer(L) : NULL);
  if (before->tracer && before->tracer->options.read_vm) trace_release_vm(L);
  return canonical_handle(L);
}

static int install(lua_State *L) {
  return replace_installed(L, true);
}

static int uninstall(lua_State *L) {
  return replace_installed(L, false);
}

static int installed(lua_State *L) {
  TracerHandle *handle = push_handle(L);
  handle->tracer = trace_installed();
  return canonical_handle(L);
}

static int enable(lua_State *L) {
  tracer_enable(check_tracer(L), true);
  return 0;
}

static int disable(lua_State *L) {
  Tracer *tracer = check_tracer(L);
  tracer_enable(tracer, false);
  if (tracer->options.read_vm) trace_release_vm(L);
  return 0;
}

static int enabled(lua_State *L) {
  lua_pushboolean(L, check_tracer(L)->enabled);
  return 1;
}

/* An installed tracer outlives its handles. */
static int handle_release(lua_State *L) {
  TracerHandle *handle = luaL_checkudata(L, 1, TRACER_TYPE);
  tracer_release(handle->tracer);
  *handle = (TracerHandle){0};
  return 0;
}

static int handle_close(lua_State *L) {
  const TracerHandle *handle = luaL_checkudata(L, 1, TRACER_TYPE);
  if (!handle->tracer) return 0;
  disable(L);
  trace_uninstall_if(handle->tracer);
  return handle_release(L);
}

static int reader_close(lua_State *L) {
  TraceReader **reader = luaL_checkudata(L, 1, READER_TYPE);
  if (*reader) trace_reader_free(*reader);
  free(*reader);
  *reader = NULL;
  return 0;
}

static TraceReader *push_reader(lua_State *L) {
  TraceReader **reader = bind_new(L, READER_TYPE, sizeof(TraceReader *), 0);
  lua_toclose(L, -1);
  *reader = calloc(1, sizeof **reader);
  if (!*reader) luaL_error(L, "not enough memory");
  return *reader;
}

static int clear(lua_State *L) {
  TraceReader *reader = push_reader(L);
  trace_clear(reader, check_tracer(L));
  return 0;
}

static int dropped(lua_State *L) {
  TraceReader *reader = push_reader(L);
  lua_pushinteger(L, (lua_Integer)trace_dropped(reader, check_tracer(L)));
  return 1;
}

static int write_file(lua_State *L) {
  const char *path = bind_check_text(L, 2);
  return bind_result(L, trace_save(check_tracer(L), path), path);
}

static int json(lua_State *L) {
  Buffer *out = bind_push_buffer(L);
  out->failed |= chrome_encode(check_tracer(L), out) != 0;
  return bind_buffer_result(L, out);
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

static void set_args(lua_State *L, const TraceEvent *event, const TracerOptions *options) {
  Text rest = event->label.args;
  rest.size > 0 ? trace_push_arg(L, &rest) : lua_newtable(L);
  for (int i = 0; i < options->gauge_count; i++) {
    int64_t count;
    if (event_count(event, i, &count)) bind_set_integer(L, options->gauges[i].name, count);
  }
  if (event->number) bind_set_integer(L, "frame-number", event->number);
  if (event->flag) {
    lua_pushboolean(L, true);
    lua_setfield(L, -2, event->flag);
  }
  lua_setfield(L, -2, "args");
}

static bool add_to_snapshot(const TraceEvent *event, void *data) {
  Snapshot *snapshot = data;
  lua_State *L = snapshot->L;
  if (event->phase == 'M') return true;
  lua_createtable(L, 0, 7);
  set_text(L, "name", event->label.name);
  set_text(L, "category",
           event->label.category.size > 0 ? event->label.category : (Text){"lua", 3});
  set_text(L, "phase", (Text){&event->phase, 1});
  bind_set_integer(L, "time", event->time_ns);
  bind_set_integer(L, "thread", event->track);
  if (event->phase == 'X') bind_set_integer(L, "duration", event->duration_ns);
  if (event->label.id.size > 0) {
    trace_push_arg(L, &(Text){event->label.id.bytes, event->label.id.size});
    lua_setfield(L, -2, "id");
  }
  if (event_has_args(event)) {
    set_args(L, event, &snapshot->reader->tracer->options);
  }
  lua_rawseti(L, -2, ++snapshot->count);
  return true;
}

static int snapshot(lua_State *L) {
  Snapshot snapshot = {L, push_reader(L), 0};
  lua_newtable(L);
  if (!trace_read(snapshot.reader, check_tracer(L), add_to_snapshot, &snapshot))
    luaL_error(L, "not enough memory");
  return 1;
}

static int missing(lua_State *L) {
  lua_pushstring(L, check_tracer(L)->options.missing);
  return 1;
}

static int frame_of(lua_State *L) {
  const TracerOptions *options = &check_tracer(L)->options;
  lua_pushlstring(L, options->frame.bytes, options->frame.size);
  lua_pushinteger(L, (lua_Integer)options->frame_level);
  return 2;
}

static int write_at_end(lua_State *L) {
  const char *path = bind_check_text(L, 2);
  return bind_result(L, farewell_arrange(check_tracer(L), path), path);
}

/* Not part of loading the module, so that a program that does not trace pays nothing for it. */
static int open_tracing(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"install", install},  {"enable", enable}, {"disable", disable},
      {"enabled", enabled},  {"clear", clear},   {"dropped", dropped},
      {"write", write_file}, {"json", json},     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"new", new_tracer},
                                       {"installed", installed},
                                       {"uninstall", uninstall},
                                       {"snapshot", snapshot},
                                       {"missing", missing},
                                       {"frame_of", frame_of},
                                       {"write_at_end", write_at_end},
                                       {"hook_calls", trace_hook_calls},
                                       {NULL, NULL}};
  trace_state_open(L);
  bind_class(L, READER_TYPE, NULL, reader_close);
  bind_class(L, TRACER_TYPE, methods, handle_close);
  bind_push_weak_table(L, "v");
  lua_setfield(L, LUA_REGISTRYINDEX, HANDLES);
  lua_pushlightuserdata(L, (void *)&trace_api);
  lua_setfield(L, LUA_REGISTRYINDEX, LUAPERF_TRACE_KEY);
  luaL_newlib(L, functions);
  trace_add_functions(L);
  trace_add_feed(L);
  luaL_getmetatable(L, TRACER_TYPE);
  lua_pushcfunction(L, handle_release);
  lua_setfield(L, -2, "__gc");
  lua_getfield(L, -1, "__index");
  trace_add_methods(L);
  lua_setfield(L, -3, "methods");
  lua_pop(L, 1);
  return 1;
}

void bind_trace(lua_State *L) {
  lua_pushcfunction(L, open_tracing);
  lua_setfield(L, -2, "open_tracing");
}
