/* The types and functions that the tracer's bindings share. lua/types/tracing.lua documents
 * their Lua side. */
#ifndef LUAPERF_BIND_TRACE_H
#define LUAPERF_BIND_TRACE_H

#include "agent/bind.h"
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
  const void *frame; /* The address of Lua's own record of the call, which identifies it. */
  uint64_t depth;    /* The depth of its zone, or else NO_ZONE or OWN_CALL; see calls.c. */
} Call;

/* What suspension.c waits to hear of a coroutine. */
typedef enum {
  WATCH_NONE,      /* It does not watch the coroutine. */
  WATCH_RUNNING,   /* It waits for the coroutine to yield or end. */
  WATCH_SUSPENDED, /* It waits for the coroutine to be resumed. */
} Watch;

/* What the tracer keeps for each coroutine. */
typedef struct Coroutine {
  lua_State *thread;
  Watch watch;
  struct Coroutine *next_running;          /* The next in the list of trace_running_coroutines. */
  TracerHandle *handles[COROUTINE_STACKS]; /* Each stack's tracer, or NULL for the installed one. */
  uint64_t number; /* Its track. The main coroutine has 0, and uses the thread's own stack. */
  uint64_t stamps[COROUTINE_STACKS]; /* The Lane.stamp of each stack's lane, or 0 if unused. */
  ZoneStack stacks[COROUTINE_STACKS];
  unsigned evictions; /* Counts the times that a stack in use was given to another lane. */
  Buffer calls;       /* A stack of Call. */
} Coroutine;

/* state.c */

/* Sets up the tracer's data in this Lua state, unless that has been done. */
void trace_state_open(lua_State *L);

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

/* Reads the Lua VM's gauges, as TracerOptions.read_vm. Returns false if they are not counting. */
bool trace_read_vm(void *owner, GaugeReading *readings);

/* Stops counting the VM of this state, until a tracer needs that again. */
void trace_release_vm(lua_State *L);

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

#endif
