/* The Lua handle of a tracer, which makes, switches, installs and closes it. This file also puts
 * the table of all the tracer's bindings together.
 *
 * The tracer itself belongs to the process, and counts its references. */
#include "agent/trace/trace.h"
#include "trace/api.h"

/* The registry has a weak table under this key, from each tracer to its handle in this state. */
#define HANDLES "luaperf.tracers"

Tracer *trace_check_tracer(lua_State *L) {
  const TracerHandle *handle = luaL_checkudata(L, 1, TRACER_TYPE);
  if (!handle->tracer) luaL_error(L, "the tracer is closed");
  return handle->tracer;
}

/* Pushes an empty handle. Call it before taking a reference to a tracer, because it may raise an
 * error, which would leak the reference. */
static TracerHandle *push_handle(lua_State *L) {
  return bind_new(L, TRACER_TYPE, sizeof(TracerHandle), 1);
}

/* Returns the new handle on top to Lua. If this state has a handle for its tracer already, it
 * returns that one instead, so that handles compare equal. An empty handle gives nil. */
static int canonical_handle(lua_State *L) {
  const Tracer *tracer = ((TracerHandle *)lua_touserdata(L, -1))->tracer;
  lua_getfield(L, LUA_REGISTRYINDEX, HANDLES);
  lua_rawgetp(L, -1, tracer); /* Stack: new handle, HANDLES, known handle or nil. */
  const TracerHandle *known = lua_touserdata(L, -1);
  if (!tracer || (known && known->tracer == tracer)) return 1;
  lua_pushvalue(L, -3);
  lua_rawsetp(L, -3, tracer);
  lua_pop(L, 2);
  return 1;
}

/* tracing.new(settings) returns a new tracer, which is disabled. */
static int new_tracer(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  TracerHandle *handle = push_handle(L);
  int error = tracer_new(&handle->tracer);
  if (error) return bind_raise(L, error, "cannot make a tracer");
  trace_read_options(L, &handle->tracer->options);
  if (bind_flag_field(L, 1, "shared")) tracer_share(handle->tracer);
  return canonical_handle(L);
}

/* Installs argument 1 if `with_self`, and otherwise none. Returns the previous tracer to Lua. */
static int replace_installed(lua_State *L, bool with_self) {
  TracerHandle *before = push_handle(L);
  before->tracer = trace_install(with_self ? trace_check_tracer(L) : NULL);
  if (before->tracer && before->tracer->options.read_vm) trace_release_vm(L);
  return canonical_handle(L);
}

/* tracer:install() installs the tracer, and returns the previous one or nil. */
static int install(lua_State *L) {
  return replace_installed(L, true);
}

/* trace.uninstall() uninstalls the installed tracer, and returns it or nil. */
static int uninstall(lua_State *L) {
  return replace_installed(L, false);
}

/* trace.installed() returns the installed tracer, or nil. */
static int installed(lua_State *L) {
  TracerHandle *handle = push_handle(L);
  handle->tracer = trace_installed();
  return canonical_handle(L);
}

/* tracer:enable() starts recording. */
static int enable(lua_State *L) {
  tracer_enable(trace_check_tracer(L), true);
  return 0;
}

/* tracer:disable() stops recording, and ends the open zones. */
static int disable(lua_State *L) {
  Tracer *tracer = trace_check_tracer(L);
  tracer_enable(tracer, false);
  if (tracer->options.read_vm) trace_release_vm(L);
  return 0;
}

/* tracer:enabled() returns whether the tracer is enabled. */
static int enabled(lua_State *L) {
  lua_pushboolean(L, trace_check_tracer(L)->enabled);
  return 1;
}

/* This is __gc. Unlike close it only releases, so that an installed tracer outlives its handles. */
static int handle_release(lua_State *L) {
  TracerHandle *handle = luaL_checkudata(L, 1, TRACER_TYPE);
  tracer_release(handle->tracer);
  *handle = (TracerHandle){0};
  return 0;
}

/* tracer:close() disables and uninstalls the tracer, and releases it. */
static int handle_close(lua_State *L) {
  const TracerHandle *handle = luaL_checkudata(L, 1, TRACER_TYPE);
  if (!handle->tracer) return 0;
  disable(L);
  trace_uninstall_if(handle->tracer);
  return handle_release(L);
}

/* tracing.missing(tracer) returns a JSON object with the reason for each counter that is left
 * out. */
static int missing(lua_State *L) {
  lua_pushstring(L, trace_check_tracer(L)->options.missing);
  return 1;
}

/* tracing.frame_of(tracer) returns the name of the zones that are frames, and their level of
 * nesting. The level 0 means any. */
static int frame_of(lua_State *L) {
  const TracerOptions *options = &trace_check_tracer(L)->options;
  lua_pushlstring(L, options->frame.bytes, options->frame.size);
  lua_pushinteger(L, (lua_Integer)options->frame_level);
  return 2;
}

/* tracing.can_record([tracer]) returns whether a zone that began now would be recorded, by that
 * tracer or else by the installed one. A zone that would be too deep is counted as dropped. */
static int can_record(lua_State *L) {
  Lane *lane = NULL;
  if (lua_gettop(L) > 0) {
    lane = trace_lane_for(L, luaL_checkudata(L, 1, TRACER_TYPE));
  } else if (trace_is_active()) {
    lane = trace_cached_lane();
    if (!lane || !trace_is_owner(lane, L)) lane = trace_lane_for(L, NULL);
  }
  lua_pushboolean(L, lane && record_has_depth_left(lane));
  return 1;
}

/* Registers the class of tracers, and pushes the table of their methods. */
static void push_tracer_methods(lua_State *L) {
  static const luaL_Reg methods[] = {{"install", install},
                                     {"enable", enable},
                                     {"disable", disable},
                                     {"enabled", enabled},
                                     {NULL, NULL}};
  bind_class(L, TRACER_TYPE, methods, handle_close);
  luaL_getmetatable(L, TRACER_TYPE);
  lua_pushcfunction(L, handle_release);
  lua_setfield(L, -2, "__gc");
  lua_getfield(L, -1, "__index");
  lua_remove(L, -2);
  trace_add_methods(L);
  trace_add_export_methods(L);
}

/* core.open_tracing() returns the table of the tracer's functions, called `tracing` above. This is
 * not part of loading the module, so that a program that does not trace pays nothing. */
static int open_tracing(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"new", new_tracer},  {"installed", installed}, {"uninstall", uninstall},
      {"missing", missing}, {"frame_of", frame_of},   {"can_record", can_record},
      {NULL, NULL}};
  trace_state_open(L);
  bind_push_weak_table(L, "v");
  lua_setfield(L, LUA_REGISTRYINDEX, HANDLES);
  /* Other C modules find the recording calls here; see include/luaperf.h. */
  lua_pushlightuserdata(L, (void *)&trace_api);
  lua_setfield(L, LUA_REGISTRYINDEX, LUAPERF_TRACE_KEY);
  lua_newtable(L);
  luaL_setfuncs(L, functions, 0);
  trace_add_functions(L);
  trace_add_export_functions(L);
  trace_add_connection(L);
  trace_add_calls(L);
  trace_add_gauges(L);
#if LUA_VERSION_NUM < 504
  trace_add_wrapped(L);
#endif
#if LUA_VERSION_NUM == 501
  trace_add_compiled(L);
#endif
  push_tracer_methods(L);
  lua_setfield(L, -2, "methods");
  return 1;
}

void bind_trace(lua_State *L) {
  bind_set_function(L, "open_tracing", open_tracing);
}
