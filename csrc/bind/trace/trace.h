/* What the tracer's bindings share. */
#ifndef LUAPERF_BIND_TRACE_H
#define LUAPERF_BIND_TRACE_H

#include "bind/bind.h"
#include "trace/args.h"
#include "trace/record.h"

#define TRACER_TYPE "luaperf.Tracer"

/* User value 1 is the table of its scopes. */
typedef struct {
  Tracer *tracer; /* NULL once closed */
  Lane *lane;     /* of the thread that used it last */
} TracerHandle;

/* A coroutine may have zones open in this many tracers at once. */
#define COROUTINE_STACKS 3

/* A function that the call hook saw begin. */
typedef struct {
  const void *frame;
  uint64_t depth; /* of its zone; UINT64_MAX for none */
} Call;

typedef struct {
  uint64_t number; /* 0 for the main coroutine, which uses the thread's own stack */
  uint64_t stamps[COROUTINE_STACKS];
  Stack stacks[COROUTINE_STACKS];
  unsigned evictions;
  Buffer calls;
} Coroutine;

/* trace_state.c */

void trace_state_open(lua_State *L);

/* That of the running coroutine; NULL in a state that is closing. */
Coroutine *trace_coroutine(lua_State *L);

/* The lane to record in, set to the running coroutine; NULL if nothing is being recorded. With no
 * handle, in the installed tracer. This may run the collector, and so any Lua code. */
Lane *trace_lane_for(lua_State *L, TracerHandle *handle);

/* For TracerOptions.read_vm. */
bool trace_read_vm(void *owner, Level *levels);

/* Takes the VM counting out of this state, until a tracer needs it again. */
void trace_release_vm(lua_State *L);

/* trace_args.c */

/* Encodes the table at `index`, within the limits. It runs no Lua code and allocates no object. */
void trace_encode_args(lua_State *L, int index, Args *args);

/* The number or string at `index`, as an Arg. */
Arg trace_scalar(lua_State *L, int index);

/* Pushes the value at the front of `rest`. */
void trace_push_arg(lua_State *L, Text *rest);

/* trace_record.c: each adds to the table on top. */
void trace_add_functions(lua_State *L);
void trace_add_methods(lua_State *L);

/* trace_feed.c: adds to the table on top. */
void trace_add_feed(lua_State *L);

/* trace_calls.c */
int trace_hook_calls(lua_State *L);

#endif
