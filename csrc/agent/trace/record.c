/* The recording calls. Each is written once, and becomes both a plain function for the installed
 * tracer and a method of a tracer. The function passes a NULL handle, and inlining then removes the
 * method's branches from it.
 *
 * lua/luaperf/trace.lua documents the calls. A scoped zone is one that a to-be-closed value
 * or a wrapper ends, rather than `leave`. Before Lua 5.4 there is no `zone`. */
#include "agent/trace/trace.h"
#include "agent/vm/puc/arguments.h"

/* Returns the index of a call's first argument, which is the name. In a method, it follows self. */
TRACE_INLINE int name_index(const TracerHandle *handle) {
  return handle ? 2 : 1;
}

TRACE_INLINE bool is_off(const TracerHandle *handle) {
  if (!handle) return !trace_is_active();
  return !handle->tracer || !handle->tracer->enabled;
}

/* Does what trace_lane_for does, but with no call if the thread last recorded in this coroutine. */
TRACE_INLINE Lane *lane_for(lua_State *L, TracerHandle *handle) {
  Lane *lane = handle ? NULL : trace_cached_lane();
  if (TRACE_UNLIKELY(!lane || !trace_is_owner(lane, L))) lane = trace_lane_for(L, handle);
#if LUA_VERSION_NUM < 504
  if (lane) trace_end_failed_calls(L, lane, 0);
#endif
  return lane;
}

TRACE_INLINE Text check_text(lua_State *L, int index) {
  Text text;
  text.bytes = lua_tolstring(L, index, &text.size);
  if (TRACE_UNLIKELY(!text.bytes)) luaL_typeerror(L, index, "string");
  return text;
}

/* Reads the extras, which are the category and the table of arguments, from `index` on into a
 * label. Either may be left out. `args` is the memory for the encoded arguments. */
static void read_extras(lua_State *L, int index, Label *label, Args *args) {
  if (!lua_istable(L, index)) {
    if (!lua_isnoneornil(L, index)) label->category = check_text(L, index);
    index++;
  }
  if (lua_isnoneornil(L, index)) return;
  luaL_checktype(L, index, LUA_TTABLE);
  trace_encode_args(L, index, args);
  label->args = args_text(args);
}

/* This is never inlined, so that an ordinary zone does not pay for its large stack frame. */
__attribute__((noinline)) static Lane *begin_with_extras(lua_State *L, TracerHandle *handle,
                                                         Text name, unsigned marks) {
  Args args;
  Label label = {.name = name};
  read_extras(L, name_index(handle) + 1, &label, &args);
  Lane *lane = lane_for(L, handle);
  if (lane) record_begin_any(lane, &label, marks);
  return lane;
}

/* Begins a zone, and returns its lane, or NULL if nothing is being recorded. */
TRACE_INLINE Lane *begin(lua_State *L, TracerHandle *handle, unsigned marks) {
  Text name;
  if (TRACE_UNLIKELY(handle || !arguments_read_sole_short_string(L, &name))) {
    name = check_text(L, name_index(handle));
    if (lua_gettop(L) > name_index(handle)) return begin_with_extras(L, handle, name, marks);
  }
  Lane *lane = lane_for(L, handle);
  if (lane) record_begin(lane, name, marks);
  return lane;
}

#if LUA_VERSION_NUM >= 504

#define SCOPE_TYPE "luaperf.TraceScope"

/* The to-be-closed value that `zone` returns. There is one for each depth, and it is made once, so
 * that a zone allocates nothing. */
typedef struct {
  uint64_t depth;
  TracerHandle *handle; /* User value 1 keeps it alive. */
} Scope;

/* This is __close(scope, error). It ends the scope's zone, and notes whether an error ended it. */
static int scope_close(lua_State *L) {
  /* The metatable is hidden, so no other value can get here. */
  const Scope *scope = lua_touserdata(L, 1);
  Lane *lane = is_off(scope->handle) ? NULL : lane_for(L, scope->handle);
  if (lane) {
    bool has_error = lua_type(L, 2) > LUA_TNIL;
    record_close(lane, scope->depth, has_error ? TAG_END_ERROR : TAG_END);
  }
  return 0;
}

/* Pushes a list of the scopes of all depths. Item n ends the zone that has n - 1 zones around it. A
 * handle that is not NULL must be argument 1. */
static void push_scopes(lua_State *L, TracerHandle *handle) {
  lua_createtable(L, TRACE_MAX_DEPTH + 1, 0);
  for (int depth = 0; depth <= TRACE_MAX_DEPTH; depth++) {
    Scope *scope = bind_new(L, SCOPE_TYPE, sizeof *scope, handle ? 1 : 0);
    *scope = (Scope){(uint64_t)depth, handle};
    if (handle) {
      lua_pushvalue(L, 1);
      lua_setiuservalue(L, -2, 1);
    }
    lua_rawseti(L, -2, depth + 1);
  }
}

/* A tracer's own scopes are made when a method first needs one. */
TRACE_INLINE void make_scopes_once(lua_State *L, TracerHandle *handle) {
  int type = lua_getiuservalue(L, 1, 1);
  lua_pop(L, 1);
  if (type != LUA_TNIL) return;
  push_scopes(L, handle);
  lua_setiuservalue(L, 1, 1);
}

/* Begins a scoped zone, and pushes the scope that ends it, or nil if nothing is being recorded. */
TRACE_INLINE void push_zone(lua_State *L, TracerHandle *handle) {
  if (handle) make_scopes_once(L, handle);
  const Lane *lane = begin(L, handle, MARK_SCOPED);
  uint64_t depth = lane ? lane->stack->depth : 0; /* The list of scopes has nil at 0. */
  lua_Integer index = depth <= TRACE_MAX_DEPTH ? (lua_Integer)depth : TRACE_MAX_DEPTH + 1;
  if (handle) {
    lua_getiuservalue(L, 1, 1);
    lua_rawgeti(L, -1, index);
    lua_remove(L, -2);
  } else {
    lua_rawgeti(L, lua_upvalueindex(1), index);
  }
}

/* trace.zone(name, [category], [args]) begins a zone. Returns the scope that ends it, or nil if
 * nothing is being recorded. */
TRACE_INLINE int zone(lua_State *L, TracerHandle *handle) {
  if (is_off(handle)) {
    lua_pushnil(L);
  } else {
    push_zone(L, handle);
  }
  return 1;
}

/* Adds `zone` to the module's table. The list of the installed tracer's scopes is its upvalue 1. */
static void add_zone(lua_State *L, lua_CFunction function) {
  arguments_check(L);
  luaL_newmetatable(L, SCOPE_TYPE);
  lua_pushcfunction(L, scope_close);
  lua_setfield(L, -2, "__close");
  lua_pushboolean(L, false);
  lua_setfield(L, -2, "__metatable");
  lua_pop(L, 1);
  push_scopes(L, NULL);
  lua_pushcclosure(L, function, 1);
  lua_setfield(L, -2, "zone");
}

#else

static int zone(lua_State *L, TracerHandle *handle) {
  const char *prefix = handle ? "tracer:" : "trace.";
  return luaL_error(L,
                    "%szone needs <close>, which came with Lua 5.4; use %scall(name, fn, ...), or "
                    "%senter and %sleave",
                    prefix, prefix, prefix, prefix);
}

#endif

/* trace.enter(name, [category], [args]) begins a zone. */
TRACE_INLINE int enter(lua_State *L, TracerHandle *handle) {
  if (!is_off(handle)) begin(L, handle, 0);
  return 0;
}

/* trace.leave() ends the innermost zone, unless that zone is scoped. */
TRACE_INLINE int leave(lua_State *L, TracerHandle *handle) {
  Lane *lane = is_off(handle) ? NULL : lane_for(L, handle);
  if (lane) record_leave(lane);
  return 0;
}

/* Records an event with no duration. `label` is complete but for the extras at `index`. */
static int add_event(lua_State *L, TracerHandle *handle, Tag tag, Label label, int index) {
  Args args;
  read_extras(L, index, &label, &args);
  Lane *lane = lane_for(L, handle);
  if (lane) record_event(lane, tag, &label);
  return 0;
}

/* trace.instant(name, [category], [args]) marks a moment. */
static int instant(lua_State *L, TracerHandle *handle) {
  if (is_off(handle)) return 0;
  int name = name_index(handle);
  Label label = {.name = check_text(L, name)};
  return add_event(L, handle, TAG_INSTANT, label, name + 1);
}

/* trace.counter(name, value, [category]) records a number. NaN and infinities count as dropped. */
static int counter(lua_State *L, TracerHandle *handle) {
  if (is_off(handle)) return 0;
  int name = name_index(handle);
  Label label = {.name = check_text(L, name)};
  if (lua_type(L, name + 1) != LUA_TNUMBER) luaL_typeerror(L, name + 1, "number");
  Args args;
  read_extras(L, name + 2, &label, &args);
  /* The value replaces the caller's arguments, because viewers would plot each number in them. */
  Arg value = trace_scalar(L, name + 1);
  Lane *lane = lane_for(L, handle);
  if (lane) record_counter(lane, &label, value);
  return 0;
}

static int async_event(lua_State *L, TracerHandle *handle, Tag tag) {
  if (is_off(handle)) return 0;
  int name = name_index(handle);
  Label label = {.name = check_text(L, name)};
  if (!lua_isstring(L, name + 1)) luaL_typeerror(L, name + 1, "number or string");
  Args id;
  id.size = 0;
  args_add(&id, trace_scalar(L, name + 1));
  label.id = args_text(&id);
  return add_event(L, handle, tag, label, name + 2);
}

/* trace.async_begin(name, id, [category], [args]) begins a span that may end on another track. */
static int async_begin(lua_State *L, TracerHandle *handle) {
  return async_event(L, handle, TAG_ASYNC_BEGIN);
}

/* trace.async_end(name, id, [category], [args]) ends the span with that name and id. */
static int async_end(lua_State *L, TracerHandle *handle) {
  return async_event(L, handle, TAG_ASYNC_END);
}

/* For each call, these macros define function_NAME and method_NAME, and their luaL_Reg entries. */
#define CALLS(X) X(enter) X(leave) X(zone) X(instant) X(counter) X(async_begin) X(async_end)

#define DEFINE(name)                                 \
  static int function_##name(lua_State *L) {         \
    return name(L, NULL);                            \
  }                                                  \
  static int method_##name(lua_State *L) {           \
    return name(L, bind_check_self(L, TRACER_TYPE)); \
  }
#define FUNCTION(name) {#name, function_##name},
#define METHOD(name) {#name, method_##name},

CALLS(DEFINE)

void trace_add_functions(lua_State *L) {
  luaL_setfuncs(L, (luaL_Reg[]){CALLS(FUNCTION){NULL, NULL}}, 0);
#if LUA_VERSION_NUM >= 504
  add_zone(L, function_zone);
#endif
}

void trace_add_methods(lua_State *L) {
  luaL_getmetatable(L, TRACER_TYPE);
  /* The metatable becomes upvalue 1 of the methods, for bind_check_self. */
  luaL_setfuncs(L, (luaL_Reg[]){CALLS(METHOD){NULL, NULL}}, 1);
}
