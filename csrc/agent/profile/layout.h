/* Reads Lua's private structures, which agent/vm/puc/structures.h describes.
 *
 * Nothing here may be trusted until proof.c has checked it against the public API. The structures
 * may also be halfway through a change, so every call belongs inside guard_run. */
#ifndef LUAPERF_AGENT_PROFILE_LAYOUT_H
#define LUAPERF_AGENT_PROFILE_LAYOUT_H

#include "agent/bind.h"
#include "stack/native.h"
#include "stack/store.h"

/* Lua's record of one call, and the code that the closures of one Lua function share. */
typedef struct LuaCall Call;
typedef struct Prototype Prototype;

/* Returns whether `candidate` is a coroutine of the same Lua state as `known`. */
bool layout_is_coroutine(const void *candidate, const lua_State *known);

/* Returns whether a coroutine has calls, and is neither suspended nor dead. */
bool layout_is_active(const lua_State *coroutine);

/* A catch is the record that a protected call or a resume keeps on the C stack, for an error to
 * jump to. These return the address of a coroutine's innermost and outermost one, or 0. */
uintptr_t layout_innermost_catch(const lua_State *coroutine);
uintptr_t layout_outermost_catch(const lua_State *coroutine);

/* The word of a catch at which its jmp_buf starts. */
#define LAYOUT_CATCH_JUMP_WORD 1

/* These step through the calls of a coroutine, and return NULL at the end. layout_callee gives the
 * outermost call for NULL, and layout_caller the innermost. */
const Call *layout_callee(const lua_State *coroutine, const Call *call);
const Call *layout_caller(const lua_State *coroutine, const Call *call);

typedef struct {
  Function function;
  const Prototype *prototype; /* NULL for a C function, as the next two fields are. */
  Range counters;             /* The values that its program counter can have. */
  uintptr_t saved_counter;    /* It is stale while the function runs code that cannot raise. */
  bool runs_finalizer;        /* Whether its callee was called by the collector. */
} Frame;

/* Describes a call. Returns false if what it finds does not fit together. */
bool layout_read_call(const lua_State *coroutine, const Call *call, Frame *frame);

/* Returns the line at one of a Lua frame's `counters`, or 0 if it has been stripped. */
int layout_line(const Frame *frame, uintptr_t counter);

/* Describes the Lua function for which lua_topointer gave `closure`. */
bool layout_read_closure(const void *closure, Function *function);

#endif
