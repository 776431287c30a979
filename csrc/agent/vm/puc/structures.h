/* Mirrors the start of each private structure of Lua 5.4.3 to 5.5.0 that luaperf reads. This is the
 * only file that knows how they are laid out.
 *
 * Nothing here may be trusted until it has been checked against the public API. The profiler does
 * that in profile/proof.c, and the tracer in arguments.c. */
#ifndef LUAPERF_AGENT_VM_PUC_STRUCTURES_H
#define LUAPERF_AGENT_VM_PUC_STRUCTURES_H

#include "agent/bind.h"

/* The tags of objects, and those of some values in a stack slot. */
enum {
  TAG_SHORT_STRING = 4,
  TAG_LONG_STRING = 20,
  TAG_LUA_CLOSURE = 6,
  TAG_C_CLOSURE = 38,
  TAG_COROUTINE = 8,
  TAG_PROTOTYPE = 10,
  SLOT_SHORT_STRING = 64 | TAG_SHORT_STRING,
  SLOT_LIGHT_C_FUNCTION = 22,
  SLOT_LUA_CLOSURE = 64 | TAG_LUA_CLOSURE,
  SLOT_C_CLOSURE = 64 | TAG_C_CLOSURE,
};

/* Bits of a call's status. */
#if LUA_VERSION_NUM >= 505
enum { CALL_IS_C = 1 << 15, CALL_RUNS_FINALIZER = 1 << 24 };
#else
enum { CALL_IS_C = 1 << 1, CALL_RUNS_FINALIZER = 1 << 7 };
#endif

/* A stack has this many slots after its official end. */
#define SPARE_SLOTS 5

typedef uint32_t Instruction;

typedef struct {
  const void *value;
  uint8_t tag;
} LuaSlot;

typedef struct {
  const void *next;
  uint8_t tag, marked, extra, short_size;
  unsigned hash;
  size_t long_size;
  char bytes[]; /* In a long string of Lua 5.5, these are the address of the bytes. */
} LuaString;

typedef struct {
  int instruction;
  int line;
} AbsoluteLine;

struct Prototype {
  const void *next;
  uint8_t tag, marked, parameters, is_vararg, slots;
  int upvalue_count, constant_count, instruction_count, line_step_count, child_count, local_count;
  int absolute_line_count, line, last_line;
  const void *constants;
  const Instruction *code;
  const void *children, *upvalues;
  const int8_t *line_steps; /* For each instruction, its line less that of the one before. */
  const AbsoluteLine *absolute_lines;
  const void *locals;
  const LuaString *chunk;
};

typedef struct {
  const void *next;
  uint8_t tag, marked, upvalue_count;
  const void *gray_link;
  const void *body; /* A Prototype or a C function. */
} Closure;

struct LuaCall {
  uintptr_t function; /* The address of its slot. */
  uintptr_t top;
  const struct LuaCall *caller, *callee;
  uintptr_t saved_counter;
  uintptr_t continuation[2];
  int transfer;
#if LUA_VERSION_NUM >= 505
  uint32_t status;
#else
  short results;
  unsigned short status;
#endif
};

typedef struct Catch {
  const struct Catch *outer;
} Catch;

typedef struct {
  const void *next;
#if LUA_VERSION_NUM >= 505
  uint8_t tag, marked, allows_hook, status;
#else
  uint8_t tag, marked, status, allows_hook;
  unsigned short call_count;
#endif
  uintptr_t top;
  const void *shared;
  const struct LuaCall *innermost;
  uintptr_t stack_end, stack;
  const void *open_upvalues, *to_be_closed, *gray_link, *upvalue_link;
  const Catch *catch;
  struct LuaCall base; /* It stands for the host, and has no function. */
} LuaCoroutine;

#endif
