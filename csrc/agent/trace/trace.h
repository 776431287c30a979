/* The types and functions that the tracer's bindings share. lua/types/tracing.lua documents
 * their Lua side. */
#ifndef LUAPERF_BIND_TRACE_H
#define LUAPERF_BIND_TRACE_H

#include "agent/bind.h"
#include "agent/vm/luajit/running.h"
#include "agent/vm/meter.h"
#include "agent/vm/witness.h"
#include "trace/args.h"
#include "trace/record.h"

#define TRACER_TYPE "luaperf.Tracer"

/* A tracer as a Lua value. User value 1 is the table of its scopes; see record.c. */
typedef struct {
  Tracer *tracer; /* It is NULL once the handle is closed. */
  Lane *lane;     /* The lane of the thread that used the handle last. */
} TracerHandle;

/* A coroutine may have zones open in this many tracers at once. */
#define COROUTINE_STACKS 3

/* A function that the call hook saw begin. */
typedef struct {
  uintptr_t frame; /* Identifies Lua's own record of the call. */
  uint64_t depth;  /* The depth of its zone, or else NO_ZONE or OWN_CALL; see calls.c. */
} Call;

/* What suspension.c waits to hear of a coroutine. */
typedef enum {
  WATCH_NONE,      /* It does not watch the coroutine. */
  WATCH_RUNNING,   /* It waits for the coroutine to yield or end. */
  WATCH_SUSPENDED, /* It waits for the coroutine to be resumed. */
} Watch;

/* The calls of wrappers that have zones open in one lane; see wrapped.c. */
typedef struct {
  uint64_t stamp; /* The lane's. */
  Buffer calls;
} WrappedCalls;

typedef struct TraceState TraceState;

/* What the tracer keeps for each coroutine. */
typedef struct Coroutine {
  lua_State *thread; /* It may be used only while trace_coroutine_exists. */
  TraceState *state;
  Witness witness; /* Only the ABI of 5.1 has one. */
  Watch watch;
  struct Coroutine *next_running;          /* The next in the list of trace_running_coroutines. */
  TracerHandle *handles[COROUTINE_STACKS]; /* Each stack's tracer, or NULL for the installed one. */
  uint64_t number; /* Its track. The main coroutine has 0, and uses the thread's own stack. */
  uint64_t stamps[COROUTINE_STACKS]; /* The Lane.stamp of each stack's lane, or 0 if unused. */
  ZoneStack stacks[COROUTINE_STACKS];
  unsigned evictions; /* Counts the times that a stack in use was given to another lane. */
  Buffer calls;       /* A stack of Call. */
  WrappedCalls wrapped[COROUTINE_STACKS];
} Coroutine;

/* The tracer's data in one Lua state. */
struct TraceState {
  bool closed;
  bool counting;         /* Whether the VM's gauges are counting. */
  int64_t times_started; /* Counts their starts, so that a zone can tell if they were stopped. */
  VmMeter *meter;
  Coroutine *running; /* See trace_running_coroutines. */

  /* Only LuaJIT uses these fields. */
  RunningField running_field;
  void *by_address; /* A tsearch tree of the coroutines' records. */
  bool times_compiler;
  int64_t compiler_ns;
};

TRACE_INLINE bool trace_coroutine_exists(const Coroutine *coroutine) {
  return LUA_VERSION_NUM > 501 || witness_holds(&coroutine->witness);
}

/* Returns whether a lane is set to a coroutine, and not to an earlier one at the same address. */
TRACE_INLINE bool trace_is_owner(const Lane *lane, const lua_State *L) {
  return lane->owner == L && trace_coroutine_exists(lane->owner_record);
}

/* state.c */

/* Sets up the tracer's data in this Lua state, unless that has been done. */
void trace_state_open(lua_State *L);

TraceState *trace_state_of(lua_State *L);

/* Returns the record of the running coroutine, and makes it if there is none yet. Returns NULL in a
 * state that is closing. */
Coroutine *trace_coroutine(lua_State *L);

/* Does the same, but returns NULL rather than make a record. It runs no Lua code. */
Coroutine *trace_find_coroutine(lua_State *L);

/* Returns the head of the list of coroutines that are WATCH_RUNNING, which starts with the one that
 * was resumed last. Returns NULL in a state that is closing. */
Coroutine **trace_running_coroutines(lua_State *L);

/* Returns the calling thread's lane in a tracer, or NULL unless the tracer is enabled. A NULL
 * handle means the installed tracer. The lane may still be set to another coroutine. */
Lane *trace_find_lane(TracerHandle *handle);

/* Returns the lane to record in, set to the running coroutine, or NULL if nothing is being
 * recorded. A NULL handle means the installed tracer. Any other must be kept alive by argument 1.
 * This may run the collector, and so any Lua code. */
Lane *trace_lane_for(lua_State *L, TracerHandle *handle);

/* Sets a lane to LuaJIT's running coroutine, without Lua's API. Returns false, and does nothing, if
 * that takes trace_lane_for. */
bool trace_use_known_coroutine(TraceState *state, lua_State *running, Lane *lane);

/* gauges.c */

/* Makes the VM of this state count what the gauges need, unless it does so already. This may run
 * any Lua code. */
void trace_acquire_vm(lua_State *L);

/* Stops that, until a tracer needs it again. */
void trace_release_vm(lua_State *L);

/* Reads the Lua VM's gauges, as TracerOptions.read_vm. Returns false if they are not counting. It
 * does not use Lua's API. */
bool trace_read_vm(void *owner_record, GaugeReading *readings);

/* wrapped.c, before Lua 5.4 */

/* Ends the zones of the wrappers that an error has left. The lane must be set to the running
 * coroutine. Only the wrappers outside the call at `level` are taken to be going on. */
void trace_end_failed_calls(lua_State *L, Lane *lane, int level);

/* suspension.c */

/* Learns which C functions resume a coroutine. Call it before any of the functions below. */
void trace_find_resume_functions(lua_State *L);

/* Starts to watch the running coroutine for its next yield, if it can. It runs no Lua code. */
void trace_watch(lua_State *L, Coroutine *coroutine);

/* Forgets a coroutine whose record is about to be freed. */
void trace_unwatch(lua_State *L, const Coroutine *coroutine);

/* A hook of luaperf's own that gets every call and return must call this first, and pass itself as
 * `hook`. The yields of the coroutines that have that hook are then recorded too. */
void trace_follow_hook(lua_State *L, const lua_Debug *event, lua_Hook hook);

/* Returns whether the running coroutine has such a hook. */
bool trace_is_followed(lua_State *L);

/* args.c */

/* Encodes the table at `index`, within the limits. It runs no Lua code and allocates no object. */
void trace_encode_args(lua_State *L, int index, Args *args);

/* Returns the number, boolean or string at `index`. Any other value gives the name of its type. */
Arg trace_scalar(lua_State *L, int index);

/* Removes the first value from `rest`, and pushes it. */
void trace_push_arg(lua_State *L, Text *rest);

/* options.c */

/* Fills in a new tracer's options from the table that is argument 1. */
void trace_read_options(lua_State *L, TracerOptions *options);

/* handle.c */

/* Returns the tracer that is argument 1. Raises an error if it is closed. */
Tracer *trace_check_tracer(lua_State *L);

/* Each of these adds functions to the module's table, or methods to the table of a tracer's
 * methods. That table must be on top of the stack. */
void trace_add_functions(lua_State *L);        /* record.c */
void trace_add_methods(lua_State *L);          /* record.c */
void trace_add_export_functions(lua_State *L); /* export.c */
void trace_add_export_methods(lua_State *L);   /* export.c */
void trace_add_connection(lua_State *L);       /* connection.c */
void trace_add_calls(lua_State *L);            /* calls.c */
void trace_add_gauges(lua_State *L);           /* gauges.c */
void trace_add_wrapped(lua_State *L);          /* wrapped.c, before Lua 5.4 */
void trace_add_compiled(lua_State *L);         /* compiled.c, for the ABI of 5.1 */

#endif
