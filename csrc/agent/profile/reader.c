/* Reads the Lua stack at the very moment of a sample, without calling Lua. */
#include "agent/profile/sampler.h"
#include "stack/guard.h"

/* The collector and the interpreter are never further than this from the innermost C frame. */
#define MAX_NATIVE_FRAMES 32

/* A C stack that the host made itself, such as a fiber's, is taken to be at most this large. */
#define MAX_FOREIGN_STACK_BYTES ((uintptr_t)8 << 20)

typedef struct {
  Sampler *sampler;
  uintptr_t stack_pointer;
  ReadPlace place;
  bool is_outside;
  int entry_count;
  ChunkMemo memo;
  Frame lua_frame; /* The innermost that is Lua. Its prototype is NULL if there is none. */
  bool lua_frame_is_innermost;

  /* What the C stack shows. */
  Range beyond_catch; /* Frames that are here belong to the code outside the innermost catch. */
  int native_frames;
  bool is_in_collector;
  uintptr_t live_counter;
} Reading;

void reader_push(Sampler *sampler, const Function *function, ChunkMemo *memo) {
  Stack *stack = &sampler->stack;
  if (stack->depth == 0 && sampler->script_caller && function->address == sampler->script_caller)
    return;
  uint32_t number = store_add_function(sampler->store, function, memo);
  stack->frames[stack->depth++] = number;
}

static void push_kind(Reading *reading, FunctionKind kind) {
  reader_push(reading->sampler, &(Function){.kind = kind}, &reading->memo);
}

/* Finds the active coroutines. Returns false if the end of the C stack is not known. */
static bool find_chain(Reading *reading) {
  Sampler *sampler = reading->sampler;
  Range used = {reading->stack_pointer, sampler->c_stack.high};
  uintptr_t outermost = layout_outermost_catch(sampler->main);
  bool is_thread_stack = range_has(sampler->c_stack, used.low);
  if (!is_thread_stack) used.high = used.low + MAX_FOREIGN_STACK_BYTES;
  if (range_has(used, outermost)) {
    used.high = outermost + CHAIN_CATCH_BYTES;
  } else if (!is_thread_stack) {
    return false;
  }
  Chain *chain = &sampler->chain;
  chain_find(chain, &sampler->proof.shape, sampler->main, used);
  uintptr_t innermost = chain->count > 0 ? layout_innermost_catch(chain->coroutines[0]) : used.high;
  reading->beyond_catch = (Range){innermost, used.high + MAX_FOREIGN_STACK_BYTES};
  if (chain_place(chain, sampler->starter) < 0 && layout_is_active(sampler->starter)) {
    /* The starter has no catch, so its place is not known. It is taken to be just inside main. */
    if (chain->count > 0 && chain->coroutines[chain->count - 1] == sampler->main) chain->count--;
    chain_add_unprotected(chain, sampler->starter);
  }
  chain_add_unprotected(chain, sampler->main);
  return true;
}

/* Overwrites the inner end of the full list of entries with the innermost calls. */
static void list_innermost_calls(Sampler *sampler) {
  int at = STORE_MAX_FRAMES;
  for (int place = 0; place < sampler->chain.count; place++) {
    const lua_State *coroutine = sampler->chain.coroutines[place];
    const Call *call = layout_caller(coroutine, NULL);
    for (; call && at > STORE_OUTER_FRAMES + 1; call = layout_caller(coroutine, call)) {
      sampler->entries[--at] = (StackEntry){coroutine, call};
    }
  }
  sampler->entries[STORE_OUTER_FRAMES].call = NULL;
}

/* Lists the calls that are not left out, outermost first, and returns their number. */
static int list_calls(Sampler *sampler) {
  const Chain *chain = &sampler->chain;
  bool is_whole = sampler->left_out == SAMPLER_WHOLE_STACKS;
  int outermost = is_whole ? chain->count - 1 : chain_place(chain, sampler->starter);
  int count = 0;
  for (int place = outermost; place >= 0; place--) {
    const lua_State *coroutine = chain->coroutines[place];
    const Call *call = layout_callee(coroutine, NULL);
    for (int i = 0; call && place == outermost && i < sampler->left_out; i++) {
      call = layout_callee(coroutine, call);
    }
    for (; call; call = layout_callee(coroutine, call)) {
      if (count == STORE_MAX_FRAMES) {
        list_innermost_calls(sampler);
        return count;
      }
      sampler->entries[count++] = (StackEntry){coroutine, call};
    }
  }
  return count;
}

/* Puts the functions of the listed calls on the stack. Returns false if one cannot be read. */
static bool push_calls(Reading *reading) {
  Sampler *sampler = reading->sampler;
  for (int i = 0; i < reading->entry_count; i++) {
    StackEntry entry = sampler->entries[i];
    if (!entry.call) {
      push_kind(reading, FUNCTION_TRUNCATED);
      continue;
    }
    bool is_innermost = i == reading->entry_count - 1;
    Frame frame;
    /* The innermost call is not whole while it is being entered or left. That is its caller's
     * time. */
    if (!layout_read_call(entry.coroutine, entry.call, &frame)) return is_innermost;
    if (sampler_is_own_function(frame.function.address)) reading->is_outside = true;
    reader_push(sampler, &frame.function, &reading->memo);
    if (frame.runs_finalizer && !is_innermost) push_kind(reading, FUNCTION_COLLECTOR);
    if (frame.prototype) reading->lua_frame = frame;
    reading->lua_frame_is_innermost = frame.prototype != NULL;
  }
  return true;
}

static bool visit_native_frame(const NativeFrame *frame, void *data) {
  Reading *reading = data;
  const Proof *proof = &reading->sampler->proof;
  if (range_has(reading->beyond_catch, frame->stack_pointer)) return false;
  if (proof_is_collector(proof, frame->function)) {
    /* Lua saves the program counter before it collects. */
    reading->is_in_collector = true;
    return false;
  }
  if (frame->function != proof->interpreter) return ++reading->native_frames < MAX_NATIVE_FRAMES;
  if (reading->lua_frame_is_innermost) {
    reading->live_counter = native_register_in(frame, reading->lua_frame.counters);
  }
  return false;
}

static bool walk_native_frames(void *data) {
  native_walk(visit_native_frame, data);
  return true;
}

static bool read_stack(void *data) {
  Reading *reading = data;
  Sampler *sampler = reading->sampler;
  if (!find_chain(reading)) return false;
  reading->entry_count = list_calls(sampler);
  if (!push_calls(reading)) return false;
  if (sampler->stack.depth == 0) {
    if (sampler->left_out != SAMPLER_WHOLE_STACKS) reading->is_outside = true;
    if (!reading->is_outside) push_kind(reading, FUNCTION_HOST);
  }
  if (reading->is_outside) return true;
  /* Code without unwind tables can make the walk fault. The Lua stack is good all the same. */
  if (reading->place == READ_RUNNING) guard_run_nested(walk_native_frames, reading);
  if (reading->is_in_collector) push_kind(reading, FUNCTION_COLLECTOR);
  const Frame *frame = &reading->lua_frame;
  if (frame->prototype) {
    uintptr_t counter = reading->live_counter ? reading->live_counter : frame->saved_counter;
    sampler->stack.line = layout_line(frame, counter);
  }
  return true;
}

uint32_t reader_read(Sampler *sampler, uintptr_t stack_pointer, ReadPlace place) {
  bool is_waiting = place == READ_WAITING;
  Reading reading = {.sampler = sampler, .stack_pointer = stack_pointer, .place = place};
  sampler->stack.depth = 0;
  sampler->stack.line = 0;
  sampler->stack.is_waiting = is_waiting;
  if (!guard_run(read_stack, &reading)) return store_sum_of_kind(SUM_UNKNOWN, is_waiting);
  if (reading.is_outside) return store_sum_of_kind(SUM_OUTSIDE, is_waiting);
  return store_sum_of_stack(sampler->store, &sampler->stack);
}
