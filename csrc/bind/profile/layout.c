/* Mirrors the start of each private structure of Lua 5.4.3 to 5.5.0 that a sample reads.
 * layout.h describes the exported functions. */
#include "bind/profile/layout.h"

#include "profile/guard.h"

/* The tags of objects, and those of the three kinds of function in a stack slot. */
enum {
  TAG_SHORT_STRING = 4,
  TAG_LONG_STRING = 20,
  TAG_LUA_CLOSURE = 6,
  TAG_C_CLOSURE = 38,
  TAG_COROUTINE = 8,
  TAG_PROTOTYPE = 10,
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

/* Lua allows about 200 nested C calls, and each can have a catch. */
#define MAX_CATCHES 1000

#define FINGERPRINT_INSTRUCTIONS 16

/* Lua writes an absolute line at least once in this many instructions. */
#define MAX_RELATIVE_LINES 256

typedef uint32_t Instruction;

typedef struct {
  const void *value;
  uint8_t tag;
} Slot;

typedef struct {
  const void *next;
  uint8_t tag, marked, extra, short_size;
  unsigned hash;
  size_t long_size;
  char bytes[]; /* In a long string of Lua 5.5, these are the address of the bytes. */
} String;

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
  const String *chunk;
};

typedef struct {
  const void *next;
  uint8_t tag, marked, upvalue_count;
  const void *gray_link;
  const void *body; /* A Prototype or a C function. */
} Closure;

struct Call {
  uintptr_t function; /* The address of its slot. */
  uintptr_t top;
  const Call *caller, *callee;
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
  const Call *innermost;
  uintptr_t stack_end, stack;
  const void *open_upvalues, *to_be_closed, *gray_link, *upvalue_link;
  const Catch *catch;
  Call base; /* It stands for the host, and has no function. */
} Coroutine;

GUARDED bool layout_is_coroutine(const void *candidate, const lua_State *known) {
  const Coroutine *coroutine = candidate;
  return coroutine->tag == TAG_COROUTINE && coroutine->shared == ((const Coroutine *)known)->shared;
}

GUARDED bool layout_is_active(const lua_State *coroutine) {
  const Coroutine *self = (const Coroutine *)coroutine;
  return self->status == LUA_OK && self->innermost != &self->base;
}

GUARDED uintptr_t layout_innermost_catch(const lua_State *coroutine) {
  return (uintptr_t)((const Coroutine *)coroutine)->catch;
}

GUARDED uintptr_t layout_outermost_catch(const lua_State *coroutine) {
  const Catch *catch = ((const Coroutine *)coroutine)->catch;
  for (int i = 0; catch && catch->outer && i < MAX_CATCHES; i++) catch = catch->outer;
  return (uintptr_t) catch;
}

GUARDED const Call *layout_callee(const lua_State *coroutine, const Call *call) {
  const Coroutine *self = (const Coroutine *)coroutine;
  if (!call) call = &self->base;
  return call == self->innermost ? NULL : call->callee;
}

GUARDED const Call *layout_caller(const lua_State *coroutine, const Call *call) {
  const Coroutine *self = (const Coroutine *)coroutine;
  const Call *caller = call ? call->caller : self->innermost;
  return caller == &self->base ? NULL : caller;
}

/* Returns the slot of a call's function, or NULL if it is not in the coroutine's stack. */
GUARDED static const Slot *function_slot(const Coroutine *coroutine, const Call *call) {
  uintptr_t size = coroutine->stack_end - coroutine->stack + SPARE_SLOTS * sizeof(Slot);
  /* While Lua 5.4.6 and later move a stack, a call holds an offset in place of an address. */
  uintptr_t offset = call->function < size ? call->function : call->function - coroutine->stack;
  if (offset >= size || offset % sizeof(Slot) != 0) return NULL;
  return (const Slot *)(coroutine->stack + offset); /* NOLINT(performance-no-int-to-ptr) */
}

GUARDED static bool read_chunk(const String *chunk, Function *function) {
  if (!chunk) {
    /* This is what the public API says of a stripped function. */
    function->chunk = "=?";
    function->chunk_size = 2;
    return true;
  }
  function->chunk = chunk->bytes;
  if (LUA_VERSION_NUM >= 505 && chunk->tag == TAG_LONG_STRING) {
    function->chunk = *(const char *const *)chunk->bytes;
  }
  function->chunk_size = chunk->tag == TAG_SHORT_STRING ? chunk->short_size : chunk->long_size;
  return chunk->tag == TAG_SHORT_STRING || chunk->tag == TAG_LONG_STRING;
}

GUARDED static uint32_t fingerprint_of(const Prototype *prototype) {
  uint32_t hash = (uint32_t)prototype->instruction_count;
  for (int i = 0; i < prototype->instruction_count && i < FINGERPRINT_INSTRUCTIONS; i++) {
    hash = hash * 1000003 + prototype->code[i];
  }
  return hash;
}

GUARDED bool layout_read_closure(const void *closure, Function *function) {
  const Closure *self = closure;
  if (self->tag != TAG_LUA_CLOSURE) return false;
  const Prototype *prototype = self->body;
  if (prototype->tag != TAG_PROTOTYPE) return false;
  *function = (Function){
      .kind = FUNCTION_LUA,
      .line = prototype->line,
      .last_line = prototype->last_line,
      .fingerprint = fingerprint_of(prototype),
  };
  return read_chunk(prototype->chunk, function);
}

GUARDED static bool read_lua_call(const Call *call, const Closure *closure, Frame *frame) {
  if (!layout_read_closure(closure, &frame->function)) return false;
  const Prototype *prototype = closure->body;
  frame->prototype = prototype;
  frame->counters.low = (uintptr_t)prototype->code;
  frame->counters.high = (uintptr_t)(prototype->code + prototype->instruction_count) + 1;
  frame->saved_counter = call->saved_counter;
  return range_has(frame->counters, frame->saved_counter);
}

GUARDED bool layout_read_call(const lua_State *coroutine, const Call *call, Frame *frame) {
  const Slot *slot = function_slot((const Coroutine *)coroutine, call);
  if (!slot) return false;
  frame->prototype = NULL;
  frame->runs_finalizer = call->status & CALL_RUNS_FINALIZER;
  const Closure *closure = slot->value;
  if (!(call->status & CALL_IS_C)) {
    return slot->tag == SLOT_LUA_CLOSURE && read_lua_call(call, closure, frame);
  }
  if (slot->tag == SLOT_LIGHT_C_FUNCTION) {
    frame->function = (Function){.kind = FUNCTION_C, .address = (uintptr_t)slot->value};
    return true;
  }
  if (slot->tag != SLOT_C_CLOSURE || closure->tag != TAG_C_CLOSURE) return false;
  frame->function = (Function){.kind = FUNCTION_C, .address = (uintptr_t)closure->body};
  return true;
}

/* Returns the last absolute line at or before an instruction. */
GUARDED static AbsoluteLine absolute_line_before(const Prototype *prototype, int instruction) {
  int low = 0;
  int high = prototype->absolute_line_count;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (prototype->absolute_lines[middle].instruction <= instruction) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low > 0 ? prototype->absolute_lines[low - 1] : (AbsoluteLine){-1, prototype->line};
}

GUARDED int layout_line(const Frame *frame, uintptr_t counter) {
  const Prototype *prototype = frame->prototype;
  /* The counter is past the instruction that is running, unless none has started. */
  int started = (int)((counter - frame->counters.low) / sizeof(Instruction));
  int instruction = started > 0 ? started - 1 : 0;
  if (instruction >= prototype->line_step_count) return 0;
  AbsoluteLine start = absolute_line_before(prototype, instruction);
  if (instruction - start.instruction > MAX_RELATIVE_LINES) return 0;
  int line = start.line;
  for (int i = start.instruction + 1; i <= instruction; i++) line += prototype->line_steps[i];
  return line > 0 ? line : 0;
}
