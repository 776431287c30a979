/* Learns by counting samples, so that a few odd ones teach nothing wrong. */
#include "stack/interpreter.h"

#include <string.h>
#include <unistd.h>

#include "stack/elf.h"

/* The interpreter is larger than this in every build, and most of what it calls is smaller. */
#define MIN_INTERPRETER_BYTES 2000

/* With this lead, a sample that has the interpreter is not asked for its opinion. */
#define SURE_LEAD 16

#define SAVED_PLACE (INTERPRETER_PLACES - 1)

/* Returns what a frame has at a place before SAVED_PLACE. */
static uintptr_t value_at(View *view, const NativeFrame *frame, int place) {
  if (place < NATIVE_REGISTER_COUNT) return registers_get(&frame->registers, (unsigned)place);
  size_t word = (size_t)place - NATIVE_REGISTER_COUNT;
  return view_word(view, frame->stack.low + word * sizeof(uintptr_t));
}

static int place_count(const NativeFrame *frame) {
  size_t words = (frame->stack.high - frame->stack.low) / sizeof(uintptr_t);
  return NATIVE_REGISTER_COUNT +
         (int)(words < INTERPRETER_MAX_WORDS ? words : INTERPRETER_MAX_WORDS);
}

static bool is_counter(Range counters, uintptr_t value) {
  return range_has(counters, value) && value % sizeof(uint32_t) == 0;
}

/* Returns the outermost large function that holds a counter. A callee may hold it too, in a
 * register that it leaves alone or has saved. */
static uintptr_t likeliest_interpreter(View *view, const NativeStack *stack, int inner_count,
                                       Range counters) {
  for (int i = inner_count - 1; i >= 0; i--) {
    const NativeFrame *frame = &stack->frames[i];
    if (frame->function.high - frame->function.low < MIN_INTERPRETER_BYTES) continue;
    for (int place = 0; place < place_count(frame); place++) {
      if (is_counter(counters, value_at(view, frame, place))) return frame->function.low;
    }
  }
  return 0;
}

/* This is the majority vote of Boyer and Moore. */
static void vote(Interpreter *interpreter, uintptr_t function) {
  if (function == interpreter->function) {
    interpreter->lead += interpreter->lead < SURE_LEAD;
  } else if (interpreter->lead > 1) {
    interpreter->lead--;
  } else {
    if (interpreter->function) memset(interpreter->places, 0, sizeof interpreter->places);
    interpreter->function = function;
    interpreter->lead = 1;
  }
}

static bool mark(const Interpreter *interpreter, NativeStack *stack) {
  bool is_there = false;
  for (NativeFrame *frame = stack->frames; frame < stack->frames + stack->count; frame++) {
    frame->is_interpreter = interpreter->function && frame->function.low == interpreter->function;
    is_there = is_there || frame->is_interpreter;
  }
  return is_there;
}

void interpreter_mark(Interpreter *interpreter, View *view, NativeStack *stack, int inner_count,
                      Range counters) {
  if (mark(interpreter, stack) && interpreter->lead == SURE_LEAD) return;
  uintptr_t function = likeliest_interpreter(view, stack, inner_count, counters);
  if (!function) return;
  vote(interpreter, function);
  mark(interpreter, stack);
}

/* A compiler may keep the counter in any register across a call that it knows to leave that alone.
 * So the registers that unwinding does not restore are given the values of the innermost frame. */
static NativeFrame with_all_registers(const NativeStack *stack, int place) {
  NativeFrame frame = stack->frames[place];
  for (unsigned number = 0; number < NATIVE_REGISTER_COUNT; number++) {
    if (NATIVE_PRESERVED >> number & 1) continue;
    registers_set(&frame.registers, number, registers_get(&stack->frames[0].registers, number));
  }
  return frame;
}

/* The live counter changes between samples at least as often as any stale copy of it. Between two
 * that have changed equally often, a register is preferred. */
int interpreter_counters(Interpreter *interpreter, View *view, const NativeStack *stack, int place,
                         Range counters, uintptr_t saved, uintptr_t *likeliest, int room) {
  NativeFrame frame = with_all_registers(stack, place);
  int places = place_count(&frame);
  uint64_t best_score = 0;
  int count = 0;
  for (int at = 0; at <= places; at++) {
    uintptr_t value = at < places ? value_at(view, &frame, at) : saved;
    if (!is_counter(counters, value)) continue;
    CounterPlace *known = &interpreter->places[place > 0][at < places ? at : SAVED_PLACE];
    known->changes += value != known->last_counter;
    known->last_counter = value;
    uint64_t score = 2 * (uint64_t)known->changes + (at < NATIVE_REGISTER_COUNT);
    if (score > best_score) count = 0;
    if (score < best_score || count == room) continue;
    best_score = score;
    likeliest[count++] = value;
  }
  return count;
}

static bool set_has(const FunctionSet *set, uintptr_t function) {
  for (int i = 0; i < set->count; i++) {
    if (set->starts[i] == function) return true;
  }
  return false;
}

static void set_add(FunctionSet *set, uintptr_t function) {
  if (set->count == INTERPRETER_MAX_FUNCTIONS || set_has(set, function)) return;
  set->starts[set->count++] = function;
}

/* Returns whether a frame that is not the innermost has called the next through a pointer. */
static bool calls_by_pointer(Unwinder *unwinder, const NativeFrame *frame) {
  view_continue(unwinder->maps->view);
  uintptr_t target = native_call_target(unwinder->maps->view, frame->registers.address);
  return !range_has(frame->module->code, target);
}

/* A C function that has ended by a jump has no frame. But the call through a pointer that started
 * it is still on the stack, so the function runs unless Lua's own frames have no such call. */
bool interpreter_is_between_calls(Interpreter *interpreter, Unwinder *unwinder,
                                  const NativeStack *stack, int inner_count, uintptr_t c_function) {
  const NativeFrame *frames = stack->frames;
  for (int i = 0; i < inner_count; i++) {
    if (frames[i].function.low != c_function) continue;
    const NativeFrame *caller = i + 1 < inner_count ? &frames[i + 1] : NULL;
    if (caller && caller->function.low && calls_by_pointer(unwinder, caller)) {
      set_add(&interpreter->callers, caller->function.low);
    }
    return false;
  }
  for (int i = 0; i < inner_count && frames[i].function.low; i++) {
    if (i > 0 && calls_by_pointer(unwinder, &frames[i])) return false;
    uintptr_t function = frames[i].function.low;
    if (set_has(&interpreter->callers, function)) return true;
    /* With retpolines, every call looks direct. No caller is ever known then. */
    if (function == interpreter->function) return interpreter->callers.count > 0;
  }
  return false;
}

static void add_collector(void *data, ReferenceKind kind, uintptr_t function) {
  Interpreter *interpreter = data;
  if (kind == REFERENCE_CALL || kind == REFERENCE_JUMP) set_add(&interpreter->collectors, function);
}

static void add_collector_if_jump(void *data, ReferenceKind kind, uintptr_t function) {
  if (kind == REFERENCE_JUMP) add_collector(data, kind, function);
}

static bool keep_if_lua_gc(void *data, const ElfFunction *function) {
  static const char IN_CPP[] = "_Z6lua_gcP";
  bool is_it = !strcmp(function->name, "lua_gc") ||
               (!strncmp(function->name, IN_CPP, sizeof IN_CPP - 1) && function->is_global);
  if (is_it) *(uint64_t *)data = function->address;
  return !is_it;
}

static uintptr_t find_lua_gc(const Maps *maps, const Module *module) {
  int fd = maps_open_file(maps, module);
  if (fd < 0) return 0;
  uint64_t address = 0;
  elf_each_function(fd, NULL, keep_if_lua_gc, &address);
  close(fd);
  return address ? module->bias + address : 0;
}

/* lua_gc calls each function in which a collection starts, and next to nothing else. Such a
 * function may end by jumping to another, which then takes its place on the stack. */
static void find_collectors(Interpreter *interpreter, Unwinder *unwinder) {
  uintptr_t known = interpreter->lua_gc ? interpreter->lua_gc : interpreter->function;
  const Module *module = maps_known_module(unwinder->maps, known);
  if (!module || module->code.low == interpreter->searched_code) return;
  interpreter->searched_code = module->code.low;
  interpreter->collectors.count = 0;
  uintptr_t lua_gc = interpreter->lua_gc ? known : find_lua_gc(unwinder->maps, module);
  unwind_references(unwinder, lua_gc, add_collector, interpreter);
  for (int i = 0; i < interpreter->collectors.count; i++) {
    unwind_references(unwinder, interpreter->collectors.starts[i], add_collector_if_jump,
                      interpreter);
  }
}

int interpreter_collector_frames(Interpreter *interpreter, Unwinder *unwinder,
                                 const NativeStack *stack, int inner_count) {
  find_collectors(interpreter, unwinder);
  int count = 0;
  for (int i = 0; i < inner_count && !stack->frames[i].is_interpreter; i++) {
    if (set_has(&interpreter->collectors, stack->frames[i].function.low)) count = i + 1;
  }
  return count;
}
