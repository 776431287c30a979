/* Finds the trace that LuaJIT is running, where that starts, and whether it has the code of several
 * functions. */
#include "stack/luajit.h"
#include "stack/random.h"

/* The list of traces is looked for this far from global_State, which the compiler's state follows.
 */
#define COMPILER_BYTES 1536

/* The end of a trace's machine code is looked for this far. */
#define MAX_TRACE_BYTES 32768

/* A trace's constants have the references below this, and each instruction has 8 bytes. */
#define FIRST_INSTRUCTION 0x8000

static bool is_trace(const Vm *vm, uintptr_t trace, int number) {
  return is_object(vm, trace, LUAJIT_TRACE) &&
         (int)view_number(vm->view, trace + (uintptr_t)vm->luajit->trace.number, 2) == number;
}

typedef struct {
  Vm *vm;
  uintptr_t global;
  int offset;
  int number;
  uintptr_t trace;
} TraceSearch;

static bool try_traces(void *data) {
  TraceSearch *search = data;
  const Vm *vm = search->vm;
  uintptr_t traces = word_at(vm, search->global, search->offset);
  if (traces % SLOT_BYTES != 0) return false;
  search->trace = reference_at(vm, traces, search->number * vm->luajit->reference_size);
  return is_trace(vm, search->trace, search->number);
}

/* Returns the trace that has a number, or 0. The list of traces is known by having it. */
static uintptr_t find_trace(Vm *vm, uintptr_t global, int number) {
  TraceSearch search = {vm, global, vm->traces_offset, number, 0};
  if (vm->traces_offset) return view_attempt(vm->view, try_traces, &search) ? search.trace : 0;
  search.offset = vm->running_offset / SLOT_BYTES * SLOT_BYTES;
  for (; search.offset < COMPILER_BYTES; search.offset += SLOT_BYTES) {
    if (!view_attempt(vm->view, try_traces, &search)) continue;
    vm->traces_offset = search.offset;
    return search.trace;
  }
  return 0;
}

/* Returns whether a trace has code of other Lua functions than two. It checks each such function or
 * its prototype before it runs that code, so it has them among its constants. */
static bool has_inlined_calls(Vm *vm, uintptr_t trace, uintptr_t own, uintptr_t hidden) {
  const LuajitLayout *layout = vm->luajit;
  const int operation_offset = 5;
  uintptr_t instructions = word_at(vm, trace, layout->trace.instructions);
  for (uint32_t at = count_at(vm, trace, layout->trace.first_constant); at < FIRST_INSTRUCTION;
       at++) {
    uintptr_t instruction = instructions + (uintptr_t)at * SLOT_BYTES;
    int operation = byte_at(vm, instruction, operation_offset);
    /* A constant of 64 bits is in the place of the next instruction. */
    bool is_pointer =
        operation >= LUAJIT_OBJECT_CONSTANT && operation <= LUAJIT_OBJECT_CONSTANT + 2;
    bool is_number = operation == LUAJIT_NUMBER_CONSTANT || operation == LUAJIT_INT64_CONSTANT;
    bool is_wide = is_number || (is_pointer && has_gc64(vm));
    at += is_wide;
    if (operation != LUAJIT_OBJECT_CONSTANT) continue;
    uintptr_t object = reference_at(vm, instruction, is_wide ? SLOT_BYTES : 0);
    if (is_object(vm, object, LUAJIT_FUNCTION)) object = prototype_of(vm, object);
    bool is_other = object != own && object != hidden && is_object(vm, object, LUAJIT_PROTOTYPE);
    if (is_other && !is_library_prototype(vm, object)) return true;
  }
  return false;
}

/* Returns the number of the arm64 trace that has an address in its code, or 0. That code is
 * followed by `str lr, [sp]`, a call of one or two instructions, and `movz w0, #number`. */
static int trace_number_at(Vm *vm, uintptr_t address) {
  const uint32_t store_lr = 0xF90003FE;
  const uint32_t set_w0 = 0x52800000;
  const int number_shift = 5;
  const uint32_t number_bits = (uint32_t)UINT16_MAX << number_shift;
  const Module *module = maps_known_module(vm->unwinder->maps, address);
  if (!module || module->header || address % INSTRUCTION_BYTES != 0) return 0;
  Range code = {address, module->code.high - 3 * INSTRUCTION_BYTES};
  for (uintptr_t at = address; range_has(code, at) && at - address < MAX_TRACE_BYTES;
       at += INSTRUCTION_BYTES) {
    if (count_at(vm, at, 0) != store_lr) continue;
    for (int place = 2; place <= 3; place++) {
      uint32_t instruction = count_at(vm, at, place * INSTRUCTION_BYTES);
      if ((instruction & ~number_bits) == set_w0)
        return (int)((instruction & number_bits) >> number_shift);
    }
  }
  return 0;
}

/* On arm64 a trace does not store its number. Returns that number, or 0. */
static int running_trace_number(Vm *vm, const Walk *walk, int interpreter) {
  if (interpreter < 0) return 0;
  const Registers *registers = &walk->native.frames[interpreter].registers;
  int number = trace_number_at(vm, registers->address);
  /* A small routine of the VM leaves the address in the trace in its register. */
  return number ? number : trace_number_at(vm, registers_get(registers, NATIVE_RETURN));
}

static bool is_in_code_of(Vm *vm, uintptr_t address, uintptr_t counter) {
  Prototype prototype;
  return address && vm->walker->read_prototype(vm, address, &prototype) &&
         prototype_has(&prototype, counter);
}

bool luajit_read_trace(Vm *vm, Walk *walk, uintptr_t global, int number, int interpreter,
                       uintptr_t hidden) {
  vm->has_run_traces = true;
  if (number == 0) number = running_trace_number(vm, walk, interpreter);
  if (number == 0) {
    walk->leaf = FUNCTION_INLINED;
    return walk->call_count > 0;
  }
  uintptr_t trace = find_trace(vm, global, number);
  Call *call = walk_call(walk, 0);
  if (!trace || !call) return false;
  uintptr_t start = reference_at(vm, trace, vm->luajit->trace.start) + INSTRUCTION_BYTES;
  if (prototype_has(&call->prototype, start)) {
    call->counter = start;
  } else if (!is_in_code_of(vm, hidden, start)) {
    /* It branches off another trace inside a function that was inlined, and need not check that. */
    walk->leaf = FUNCTION_INLINED;
    return true;
  }
  /* The lowest bit of an item is the answer, and the others tell the question. */
  uint64_t question = random_hash(random_hash(trace, start), call->prototype.address ^ hidden);
  question =
      random_hash(question, word_at(vm, trace, vm->luajit->trace.instructions)) & ~UINT64_C(1);
  uint64_t *item = &vm->trace_cache[(question >> 1) % VM_TRACE_CACHE_SIZE];
  if ((*item & ~UINT64_C(1)) != question) {
    *item = question | has_inlined_calls(vm, trace, call->prototype.address, hidden);
  }
  if (*item & 1) walk->leaf = FUNCTION_INLINED;
  return true;
}
