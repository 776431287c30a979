/* Copies a tracer's options out of the table that lua/luaperf/agent/tracer_options.lua makes. They
 * are copied because the tracer may outlive the Lua state, and other threads use it. */
#include <stdlib.h>

#include "agent/trace/trace.h"

enum { OPTIONS = 1 }; /* The table's index on the Lua stack. */

/* The part of TracerOptions.strings that is not used yet. */
typedef struct {
  char *next;
  size_t size;
} StringSpace;

/* Pops the string on top, and returns a NUL-terminated copy of it. */
static Text pop_string(lua_State *L, StringSpace *space) {
  Text text;
  const char *bytes = luaL_checklstring(L, -1, &text.size);
  if (text.size >= space->size) luaL_error(L, "the tracer's options are too long");
  text.bytes = memcpy(space->next, bytes, text.size + 1);
  space->next += text.size + 1;
  space->size -= text.size + 1;
  lua_pop(L, 1);
  return text;
}

static void read_counted_zones(lua_State *L, TracerOptions *options, StringSpace *space) {
  lua_getfield(L, OPTIONS, "zones");
  for (int i = 0; i < TRACE_MAX_COUNTED_ZONES && (size_t)i < lua_rawlen(L, -1); i++) {
    lua_rawgeti(L, -1, i + 1);
    options->counted_zones[i] = pop_string(L, space);
    options->counted_zone_count++;
  }
  lua_pop(L, 1);
}

/* Reads the gauge on top, and pops it. */
static void pop_gauge(lua_State *L, Gauge *gauge, StringSpace *space) {
  /* These are in the order of GaugeKind. */
  static const char *const kinds[] = {"task-clock",
                                      "page-faults",
                                      "context-switches",
                                      "system-time",
                                      "kernel",
                                      "lua.allocations",
                                      "lua.bytes",
                                      "lua.collections",
                                      "lua.freed",
                                      "compiler-time",
                                      NULL};
  int index = lua_gettop(L);
  lua_getfield(L, index, "kind");
  gauge->kind = (GaugeKind)luaL_checkoption(L, -1, NULL, kinds);
  gauge->attr = bind_event_attr(L, index);
  lua_getfield(L, index, "name");
  gauge->name = pop_string(L, space).bytes;
  lua_settop(L, index - 1);
}

static void read_gauges(lua_State *L, TracerOptions *options, StringSpace *space) {
  lua_getfield(L, OPTIONS, "gauges");
  for (int i = 0; i < SAMPLE_MAX && (size_t)i < lua_rawlen(L, -1); i++) {
    lua_rawgeti(L, -1, i + 1);
    pop_gauge(L, &options->gauges[i], space);
    /* The kinds after GAUGE_KERNEL are those that the Lua VM counts. */
    if (options->gauges[i].kind > GAUGE_KERNEL) options->read_vm = trace_read_vm;
    options->gauge_count++;
  }
  lua_pop(L, 1);
}

void trace_read_options(lua_State *L, TracerOptions *options) {
  size_t size = (size_t)bind_integer_field(L, OPTIONS, "string_bytes", 0);
  options->strings = malloc(size);
  if (!options->strings) {
    luaL_error(L, "not enough memory");
    return;
  }
  StringSpace space = {options->strings, size};
  options->capacity = (uint64_t)bind_integer_field(L, OPTIONS, "capacity", 1);
  options->frame_level = (uint64_t)bind_integer_field(L, OPTIONS, "frame_level", 0);
  options->budget_ns = bind_integer_field(L, OPTIONS, "budget_ns", 0);
  if (options->budget_ns > 0) {
    /* The 1 rounds up, so that even the smallest budget is above 0 ticks. */
    options->budget_ticks = 1 + (uint64_t)((double)options->budget_ns / ticks_length_ns());
  }
  lua_getfield(L, OPTIONS, "frame");
  options->frame = pop_string(L, &space);
  lua_getfield(L, OPTIONS, "missing");
  options->missing = pop_string(L, &space).bytes;
  read_counted_zones(L, options, &space);
  read_gauges(L, options, &space);
}
