/* The recording calls: plain functions for the installed tracer, and the same as a tracer's
 * methods. With a NULL handle an argument list starts at 1; with a handle, at 2. */
#include "bind/trace/trace.h"

#define SCOPE_TYPE "luaperf.TraceScope"

/* What `zone` returns. There is one for each depth, made once, so that a zone allocates nothing. */
typedef struct {
  uint64_t depth;
  TracerHandle *handle; /* kept alive by user value 1 */
} Scope;

TRACE_INLINE bool idle(const TracerHandle *handle) {
  return handle ? !handle->tracer || !handle->tracer->enabled : !trace_is_active();
}

TRACE_INLINE Lane *lane_for(lua_State *L, TracerHandle *handle) {
  Lane *lane = handle ? NULL : trace_lane_at_hand();
  return __builtin_expect(lane && lane->owner == L, true) ? lane : trace_lane_for(L, handle);
}

TRACE_INLINE Text check_text(lua_State *L, int index) {
  Text text;
  text.bytes = lua_tolstring(L, index, &text.size);
  if (__builtin_expect(!text.bytes, false)) luaL_typeerror(L, index, "string");
  return text;
}

/* The category and arguments at `index`. Either may be left out. */
static void read_extras(lua_State *L, int index, Label *label, Args *args) {
  if (!lua_istable(L, index) && !lua_isnoneornil(L, index)) label->category = check_text(L, index);
  index += !lua_istable(L, index);
  if (lua_isnoneornil(L, index)) return;
  luaL_checktype(L, index, LUA_TTABLE);
  trace_encode_args(L, index, args);
  label->args = args_text(args);
}

__attribute__((noinline)) static Lane *begin_with_extras(lua_State *L, TracerHandle *handle,
                                                         Text name, unsigned marks) {
  Args args;
  Label label = {.name = name};
  read_extras(L, handle ? 3 : 2, &label, &args);
  Lane *lane = lane_for(L, handle);
  if (lane) record_begin_any(lane, &label, marks);
  return lane;
}

TRACE_INLINE Lane *begin(lua_State *L, TracerHandle *handle, bool extras, unsigned marks) {
  Text name = check_text(L, handle ? 2 : 1);
  if (extras && lua_gettop(L) > (handle ? 2 : 1)) return begin_with_extras(L, handle, name, marks);
  Lane *lane = lane_for(L, handle);
  if (lane) record_begin(lane, name, marks);
  return lane;
}

static int scope_close(lua_State *L) {
  const Scope *scope = lua_touserdata(L, 1); /* the metatable is hidden, so this is one */
  Lane *lane = idle(scope->handle) ? NULL : lane_for(L, scope->handle);
  if (lane) record_close(lane, scope->depth, lua_type(L, 2) <= LUA_TNIL ? TAG_END : TAG_END_ERROR);
  return 0;
}

/* Pushes a table of the scopes for the handle at `index`, or with 0 for the installed tracer. */
static void push_scopes(lua_State *L, int index) {
  lua_createtable(L, TRACE_MAX_DEPTH + 1, 0);
  for (int depth = 0; depth <= TRACE_MAX_DEPTH; depth++) {
    Scope *scope = bind_new(L, SCOPE_TYPE, sizeof *scope, index ? 1 : 0);
    *scope = (Scope){(uint64_t)depth, index ? lua_touserdata(L, index) : NULL};
    if (index) {
      lua_pushvalue(L, index);
      lua_setiuservalue(L, -2, 1);
    }
    lua_rawseti(L, -2, depth + 1);
  }
}

/* Begins a scoped zone, and pushes what ends it; nil if nothing is being recorded. */
TRACE_INLINE void push_zone(lua_State *L, TracerHandle *handle, bool extras) {
  if (handle && lua_getiuservalue(L, 1, 1) == LUA_TNIL) {
    push_scopes(L, 1);
    lua_setiuservalue(L, 1, 1);
  }
  if (handle) lua_pop(L, 1);
  const Lane *lane = begin(L, handle, extras, MARK_SCOPED);
  uint64_t depth = lane ? lane->stack->depth : 0;
  if (handle) lua_getiuservalue(L, 1, 1);
  lua_rawgeti(L, handle ? -1 : lua_upvalueindex(1),
              depth <= TRACE_MAX_DEPTH ? (lua_Integer)depth : TRACE_MAX_DEPTH + 1);
  if (handle) lua_remove(L, -2);
}

TRACE_INLINE int enter(lua_State *L, TracerHandle *handle) {
  if (!idle(handle)) begin(L, handle, true, 0);
  return 0;
}

TRACE_INLINE int leave(lua_State *L, TracerHandle *handle) {
  Lane *lane = idle(handle) ? NULL : lane_for(L, handle);
  if (lane) record_leave(lane);
  return 0;
}

TRACE_INLINE int zone(lua_State *L, TracerHandle *handle) {
  idle(handle) ? lua_pushnil(L) : push_zone(L, handle, true);
  return 1;
}

static int finish_call(lua_State *L, int status, lua_KContext below) {
  (void)status;
  return lua_gettop(L) - (int)below;
}

/* Not a pcall and a new error, which would lose the traceback. */
TRACE_INLINE int call(lua_State *L, TracerHandle *handle) {
  int name = handle ? 2 : 1;
  luaL_checkany(L, name + 1);
  if (!idle(handle)) {
    push_zone(L, handle, false);
    lua_replace(L, name);
    lua_toclose(L, name);
  }
  lua_callk(L, lua_gettop(L) - name - 1, LUA_MULTRET, name, finish_call);
  return finish_call(L, LUA_OK, name);
}

static int event(lua_State *L, TracerHandle *handle, Tag tag) {
  if (idle(handle)) return 0;
  int index = handle ? 2 : 1;
  Args args;
  Args value;
  value.size = 0;
  Label label = {.name = check_text(L, index++)};
  bool sound = true;
  if (tag == TAG_COUNTER) {
    if (lua_type(L, index) != LUA_TNUMBER) luaL_typeerror(L, index, "number");
    sound = args_of_counter(&value, trace_scalar(L, index++));
  } else if (tag != TAG_INSTANT) {
    if (!lua_isstring(L, index)) luaL_typeerror(L, index, "number or string");
    args_add(&value, trace_scalar(L, index++));
    label.id = args_text(&value);
  }
  read_extras(L, index, &label, &args);
  if (tag == TAG_COUNTER)
    label.args = args_text(&value); /* any other number would become a track */
  Lane *lane = lane_for(L, handle);
  if (lane && sound) record_event(lane, tag, &label);
  if (lane && !sound) lane->tracer->lost++;
  return 0;
}

static int instant(lua_State *L, TracerHandle *handle) {
  return event(L, handle, TAG_INSTANT);
}

static int counter(lua_State *L, TracerHandle *handle) {
  return event(L, handle, TAG_COUNTER);
}

static int async_begin(lua_State *L, TracerHandle *handle) {
  return event(L, handle, TAG_ASYNC_BEGIN);
}

static int async_end(lua_State *L, TracerHandle *handle) {
  return event(L, handle, TAG_ASYNC_END);
}

#define CALLS(X) X(enter) X(leave) X(zone) X(call) X(instant) X(counter) X(async_begin) X(async_end)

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
  luaL_newmetatable(L, SCOPE_TYPE);
  lua_pushcfunction(L, scope_close);
  lua_setfield(L, -2, "__close");
  lua_pushboolean(L, false);
  lua_setfield(L, -2, "__metatable");
  lua_pop(L, 1);
  push_scopes(L, 0);
  luaL_setfuncs(L, (luaL_Reg[]){CALLS(FUNCTION){NULL, NULL}}, 1);
  /* Lua calls a function with no upvalue a little faster. */
  luaL_setfuncs(L, (luaL_Reg[]){FUNCTION(enter) FUNCTION(leave){NULL, NULL}}, 0);
}

void trace_add_methods(lua_State *L) {
  luaL_getmetatable(L, TRACER_TYPE);
  luaL_setfuncs(L, (luaL_Reg[]){CALLS(METHOD){NULL, NULL}}, 1);
}
