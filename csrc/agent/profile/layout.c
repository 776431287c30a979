/* Reads calls and lines from Lua's private structures. */
#include "agent/profile/layout.h"

#include "agent/vm/puc/structures.h"
#include "stack/guard.h"

/* Lua allows about 200 nested C calls, and each can have a catch. */
#define MAX_CATCHES 1000

#define FINGERPRINT_INSTRUCTIONS 16

/* Lua writes an absolute line at least once in this many instructions. */
#define MAX_RELATIVE_LINES 256

GUARDED bool layout_is_coroutine(const void *candidate, const lua_State *known) {
  const LuaCoroutine *coroutine = candidate;
  return coroutine->tag == TAG_COROUTINE &&
         coroutine->shared == ((const LuaCoroutine *)known)->shared;
}

GUARDED bool layout_is_active(const lua_State *coroutine) {
  const LuaCoroutine *self = (const LuaCoroutine *)coroutine;
  return self->status == LUA_OK && self->innermost != &self->base;
}

GUARDED uintptr_t layout_innermost_catch(const lua_State *coroutine) {
  return (uintptr_t)((const LuaCoroutine *)coroutine)->catch;
}

GUARDED uintptr_t layout_outermost_catch(const lua_State *coroutine) {
  const Catch *catch = ((const LuaCoroutine *)coroutine)->catch;
  for (int i = 0; catch && catch->outer && i < MAX_CATCHES; i++) catch = catch->outer;
  return (uintptr_t) catch;
}

GUARDED const Call *layout_callee(const lua_State *coroutine, const Call *call) {
  const LuaCoroutine *self = (const LuaCoroutine *)coroutine;
  if (!call) call = &self->base;
  return call == self->innermost ? NULL : call->callee;
}

GUARDED const Call *layout_caller(const lua_State *coroutine, const Call *call) {
  const LuaCoroutine *self = (const LuaCoroutine *)coroutine;
  const Call *caller = call ? call->caller : self->innermost;
  return caller == &self->base ? NULL : caller;
}

/* Returns the slot of a call's function, or NULL if it is not in the coroutine's stack. */
GUARDED static const LuaSlot *function_slot(const LuaCoroutine *coroutine, const Call *call) {
  uintptr_t size = coroutine->stack_end - coroutine->stack + SPARE_SLOTS * sizeof(LuaSlot);
  /* While Lua 5.4.6 and later move a stack, a call holds an offset in place of an address. */
  uintptr_t offset = call->function < size ? call->function : call->function - coroutine->stack;
  if (offset >= size || offset % sizeof(LuaSlot) != 0) return NULL;
  return (const LuaSlot *)(coroutine->stack + offset); /* NOLINT(performance-no-int-to-ptr) */
}

GUARDED static bool read_chunk(const LuaString *chunk, Function *function) {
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
  const LuaSlot *slot = function_slot((const LuaCoroutine *)coroutine, call);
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
