/* The walker for PUC Lua 5.1 to 5.5. */
#include <string.h>

#include "stack/jumps.h"
#include "stack/random.h"
#include "stack/vm.h"

/* A stack has up to this many slots after its official end. */
#define SPARE_SLOTS 6

#define MAX_STRING_BYTES ((size_t)1 << 30)
#define MAX_LOG_NODE_COUNT 30

/* Lua writes an absolute line at least once in this many instructions. */
#define MAX_RELATIVE_LINES 256

#define MAX_UPVALUES 255
#define ABSOLUTE_LINE_BYTES 8
#define TYPE_MASK 0x0F
#define TAG_NUMBER 3

static uintptr_t word_at(const Vm *vm, uintptr_t address, int offset) {
  return view_word(vm->view, address + (uintptr_t)offset);
}

static int int_at(const Vm *vm, uintptr_t address, int offset) {
  return view_int(vm->view, address + (uintptr_t)offset);
}

static uint8_t byte_at(const Vm *vm, uintptr_t address, int offset) {
  return view_byte(vm->view, address + (uintptr_t)offset);
}

static bool is_object(const Vm *vm, uintptr_t address, int tag) {
  return address % sizeof(uintptr_t) == 0 && byte_at(vm, address, PUC_TAG) == tag;
}

/* Values */

static Value closure_value(Vm *vm, uintptr_t closure) {
  const PucLayout *layout = vm->puc;
  bool is_lua = is_object(vm, closure, PUC_CLOSURE);
  if (!is_lua && !is_object(vm, closure, PUC_C_CLOSURE)) return (Value){VALUE_OTHER, 0, 0};
  if (layout->closure.is_c) is_lua = !byte_at(vm, closure, layout->closure.is_c);
  return (Value){is_lua ? VALUE_LUA : VALUE_C, closure, word_at(vm, closure, layout->closure.body)};
}

static Value value_of(Vm *vm, uintptr_t address, int payload_offset, int tag_offset) {
  uintptr_t payload = word_at(vm, address, payload_offset);
  switch (byte_at(vm, address, tag_offset) & ~PUC_COLLECTABLE) {
    case PUC_SHORT_STRING:
    case PUC_LONG_STRING:
      return (Value){VALUE_STRING, payload, 0};
    case PUC_TABLE:
      return (Value){VALUE_TABLE, payload, 0};
    case PUC_LIGHT_C_FUNCTION:
      return (Value){payload >= VIEW_LOWEST_ADDRESS ? VALUE_C : VALUE_OTHER, 0, payload};
    case PUC_CLOSURE:
    case PUC_C_CLOSURE:
      return closure_value(vm, payload);
    default:
      return (Value){VALUE_OTHER, 0, 0};
  }
}

static Value slot_value(Vm *vm, uintptr_t slot) {
  if (slot % sizeof(uintptr_t) != 0) return (Value){VALUE_OTHER, 0, 0};
  return value_of(vm, slot, 0, PUC_TAG);
}

static Value argument(Vm *vm, Range slots, int place) {
  uintptr_t slot = slots.low + (uintptr_t)place * PUC_VALUE_BYTES;
  return slot_value(vm, range_has(slots, slot) ? slot : 0);
}

static Value registry(Vm *vm, uintptr_t main) {
  uintptr_t global = word_at(vm, main, vm->puc->coroutine.global);
  return slot_value(vm, global + (uintptr_t)vm->puc->global.registry);
}

/* Only Lua 5.1 keeps the iterator of a library's function there. */
static Value first_upvalue(Vm *vm, Value c_function) {
  const PucLayout *layout = vm->puc;
  bool has_one = layout->closure.is_c && byte_at(vm, c_function.object, layout->closure.is_c + 1);
  return slot_value(vm, has_one ? c_function.object + (uintptr_t)layout->closure.upvalue : 0);
}

static uintptr_t code_of(Vm *vm, Value c_function) {
  (void)vm;
  return c_function.body;
}

static bool read_string(Vm *vm, uintptr_t address, Range *bytes) {
  const PucLayout *layout = vm->puc;
  bool is_long = is_object(vm, address, PUC_LONG_STRING);
  if (!is_long && !is_object(vm, address, PUC_SHORT_STRING)) return false;
  size_t size = !is_long && layout->string.short_size
                    ? byte_at(vm, address, layout->string.short_size)
                    : word_at(vm, address, layout->string.size);
  uintptr_t start = address + (uintptr_t)layout->string.bytes;
  if (is_long && layout->string.long_is_elsewhere) start = word_at(vm, start, 0);
  *bytes = (Range){start, start + size};
  return size <= MAX_STRING_BYTES && bytes->low <= bytes->high;
}

static Range nodes(Vm *vm, uintptr_t table, size_t *node_size) {
  const PucLayout *layout = vm->puc;
  *node_size = (size_t)layout->table.node_size;
  if (!is_object(vm, table, PUC_TABLE)) return (Range){0};
  unsigned log_count = byte_at(vm, table, layout->table.log_node_count);
  uintptr_t first = word_at(vm, table, layout->table.nodes);
  bool fits = log_count <= MAX_LOG_NODE_COUNT && first % sizeof(uintptr_t) == 0;
  return fits ? (Range){first, first + (*node_size << log_count)} : (Range){0};
}

static Value node_key(Vm *vm, uintptr_t node) {
  return value_of(vm, node, vm->puc->table.key, vm->puc->table.key_tag);
}

/* Prototypes */

static bool read_prototype(Vm *vm, uintptr_t address, Prototype *prototype) {
  const PucLayout *layout = vm->puc;
  if (!is_object(vm, address, layout->prototype.tag)) return false;
  uintptr_t code = word_at(vm, address, layout->prototype.code);
  uintptr_t constants = word_at(vm, address, layout->prototype.constants);
  uintptr_t code_count = (uint32_t)int_at(vm, address, layout->prototype.code_count);
  uintptr_t constant_count = (uint32_t)int_at(vm, address, layout->prototype.constant_count);
  *prototype = (Prototype){
      .address = address,
      .code = {code, code + code_count * PUC_INSTRUCTION_BYTES},
      .constants = {constants, constants + constant_count * PUC_VALUE_BYTES},
      .lines = word_at(vm, address, layout->prototype.lines),
      .chunk = word_at(vm, address, layout->prototype.chunk),
      .line = int_at(vm, address, layout->prototype.line),
      .last_line = int_at(vm, address, layout->prototype.last_line),
  };
  return code_count > 0 && prototype->line >= 0 && prototype->last_line >= prototype->line;
}

uintptr_t puc_child(Vm *vm, const Prototype *prototype, int place) {
  const PucLayout *layout = vm->puc;
  if (place >= int_at(vm, prototype->address, layout->prototype.child_count)) return 0;
  uintptr_t children = word_at(vm, prototype->address, layout->prototype.children);
  return view_word(vm->view, children + (uintptr_t)place * sizeof(uintptr_t));
}

/* Adds the steps from the last absolute line at or before an instruction. */
static int line_by_steps(Vm *vm, const Prototype *prototype, int instruction) {
  const PucLayout *layout = vm->puc;
  uintptr_t pairs = word_at(vm, prototype->address, layout->prototype.absolute_lines);
  int low = 0;
  for (int high = int_at(vm, prototype->address, layout->prototype.absolute_line_count);
       low < high;) {
    int middle = low + (high - low) / 2;
    if (int_at(vm, pairs + (uintptr_t)middle * ABSOLUTE_LINE_BYTES, 0) <= instruction) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  uintptr_t pair = pairs + (uintptr_t)(low - 1) * ABSOLUTE_LINE_BYTES;
  int64_t start = low > 0 ? int_at(vm, pair, 0) : -1;
  int64_t line = low > 0 ? int_at(vm, pair, sizeof(int)) : prototype->line;
  int64_t count = instruction - start;
  int8_t steps[MAX_RELATIVE_LINES];
  if (count < 0 || count > MAX_RELATIVE_LINES) return 0;
  if (!view_read(vm->view, prototype->lines + (uintptr_t)(start + 1), steps, (size_t)count))
    return 0;
  for (int i = 0; i < count; i++) line += steps[i];
  return (int)line;
}

static int line(Vm *vm, const Prototype *prototype, uintptr_t counter) {
  const PucLayout *layout = vm->puc;
  /* The counter is past the instruction that is running, unless none has started. */
  int started = (int)((counter - prototype->code.low) / PUC_INSTRUCTION_BYTES);
  int instruction = started > 0 ? started - 1 : 0;
  if (instruction >= int_at(vm, prototype->address, layout->prototype.line_count)) return 0;
  int found = layout->prototype.absolute_lines
                  ? line_by_steps(vm, prototype, instruction)
                  : int_at(vm, prototype->lines + (uintptr_t)instruction * sizeof(int), 0);
  return found > 0 ? found : 0;
}

static uint64_t digest_bytes(Vm *vm, uint64_t hash, uintptr_t address, size_t size) {
  hash = random_hash(hash, size);
  return view_hash(vm->view, hash, address, size < VM_DIGEST_BYTES ? size : VM_DIGEST_BYTES);
}

/* The code has only the places of upvalues, so without their names `slow()` and `fast()` may be
 * the same. */
static uint64_t digest_upvalues(Vm *vm, uint64_t hash, uintptr_t prototype) {
  const PucLayout *layout = vm->puc;
  uintptr_t upvalues = word_at(vm, prototype, layout->prototype.upvalues);
  int count = int_at(vm, prototype, layout->prototype.upvalue_count);
  for (int i = 0; i < count && i < MAX_UPVALUES; i++) {
    Range name;
    if (read_string(vm, word_at(vm, upvalues, i * layout->prototype.upvalue_size), &name)) {
      hash = digest_bytes(vm, hash, name.low, name.high - name.low);
    }
  }
  return hash;
}

static uint64_t digest(Vm *vm, const Prototype *prototype, Words *words) {
  const PucLayout *layout = vm->puc;
  uintptr_t address = prototype->address;
  uint64_t hash =
      random_hash(random_hash(0, (uint32_t)prototype->line), (uint32_t)prototype->last_line);
  hash = digest_bytes(vm, hash, prototype->code.low, prototype->code.high - prototype->code.low);
  size_t line_count = (uint32_t)int_at(vm, address, layout->prototype.line_count);
  if (layout->prototype.absolute_lines) {
    size_t pair_count = (uint32_t)int_at(vm, address, layout->prototype.absolute_line_count);
    uintptr_t pairs = word_at(vm, address, layout->prototype.absolute_lines);
    hash = digest_bytes(vm, hash, pairs, pair_count * ABSOLUTE_LINE_BYTES);
    hash = digest_bytes(vm, hash, prototype->lines, line_count);
  } else {
    hash = digest_bytes(vm, hash, prototype->lines, line_count * sizeof(int));
  }
  uintptr_t slot = prototype->constants.low;
  for (int i = 0; i < VM_DIGEST_CONSTANTS && range_has(prototype->constants, slot); i++) {
    uint8_t tag = byte_at(vm, slot, PUC_TAG);
    Value constant = slot_value(vm, slot);
    hash = random_hash(hash, tag);
    if (constant.type == VALUE_STRING) hash = vm_digest_string(vm, hash, constant.object, words);
    if ((tag & TYPE_MASK) == TAG_NUMBER) hash = random_hash(hash, word_at(vm, slot, 0));
    slot += PUC_VALUE_BYTES;
  }
  return digest_upvalues(vm, hash, address);
}

/* Calls */

static uintptr_t base_call_of(const Vm *vm, uintptr_t coroutine) {
  const PucLayout *layout = vm->puc;
  if (layout->call.array_size) return word_at(vm, coroutine, layout->coroutine.base_call);
  return coroutine + (uintptr_t)layout->coroutine.base_call;
}

/* Returns the record of a call's caller or callee, or 0. */
static uintptr_t next_record(const Vm *vm, uintptr_t record, bool is_inwards) {
  const PucLayout *layout = vm->puc;
  uintptr_t size = (uintptr_t)layout->call.array_size;
  if (size) return is_inwards ? record + size : record - size;
  uintptr_t next = word_at(vm, record, is_inwards ? layout->call.callee : layout->call.caller);
  if (next % sizeof(uintptr_t) != 0) return 0;
  return word_at(vm, next, is_inwards ? layout->call.caller : layout->call.callee) == record ? next
                                                                                             : 0;
}

/* Returns the address of a slot of a coroutine's stack, or 0 if it is not one. */
static uintptr_t checked_slot(const Vm *vm, uintptr_t coroutine, uintptr_t slot) {
  const PucLayout *layout = vm->puc;
  uintptr_t stack = word_at(vm, coroutine, layout->coroutine.stack);
  uintptr_t size = word_at(vm, coroutine, layout->coroutine.stack_end) - stack;
  size += SPARE_SLOTS * PUC_VALUE_BYTES;
  /* While Lua 5.4.6 and later move a stack, they keep an offset in place of an address. */
  uintptr_t offset = slot < size ? slot : slot - stack;
  return offset < size && offset % PUC_VALUE_BYTES == 0 ? stack + offset : 0;
}

/* `end` is the slot after the call's arguments. */
static bool read_call(Vm *vm, uintptr_t coroutine, uintptr_t record, uintptr_t end, Call *call) {
  const PucLayout *layout = vm->puc;
  uintptr_t slot = checked_slot(vm, coroutine, word_at(vm, record, layout->call.function));
  uint32_t status = (uint32_t)int_at(vm, record, layout->call.status);
  *call = (Call){
      .function = slot_value(vm, slot),
      .arguments = {slot + PUC_VALUE_BYTES, end},
      .runs_finalizer = status & layout->call.runs_finalizer,
  };
  /* A call that is returning has its results in the slot of its function. */
  bool is_lua = layout->call.is_lua ? status & layout->call.is_lua : !(status & layout->call.is_c);
  bool has_status = layout->call.is_lua || layout->call.is_c;
  if (call->function.type == VALUE_C) return !has_status || !is_lua;
  if (call->function.type != VALUE_LUA || !is_lua) return false;
  bool is_innermost = record == word_at(vm, coroutine, layout->coroutine.call);
  call->counter = layout->coroutine.counter && is_innermost
                      ? word_at(vm, coroutine, layout->coroutine.counter)
                      : word_at(vm, record, layout->call.counter);
  return read_prototype(vm, call->function.body, &call->prototype) &&
         prototype_has(&call->prototype, call->counter);
}

/* Returns how many native frames are inside the innermost catch. */
static int inner_frame_count(const Walk *walk) {
  const NativeStack *native = &walk->native;
  uintptr_t catch = walk->coroutine_count > 0 ? walk->coroutines[0].catches.low : 0;
  int count = 0;
  while (count < native->count && (!catch || native->frames[count].stack.low < catch)) count++;
  return count;
}

/* Returns whether the innermost call is only half written. Lua may take the next record before it
 * fills that in. Before 5.4 a tail call starts in the next record and moves to its caller's, which
 * leaves a copy that has run no instruction. */
static bool is_half_written(const Vm *vm, uintptr_t coroutine, uintptr_t record, const Call *call) {
  const PucLayout *layout = vm->puc;
  uintptr_t caller = next_record(vm, record, false);
  uintptr_t caller_slot = checked_slot(vm, coroutine, word_at(vm, caller, layout->call.function));
  if (caller_slot >= call->arguments.low - PUC_VALUE_BYTES) return true;
  if (call->function.type != VALUE_LUA) return false;
  uintptr_t start = call->prototype.code.low;
  if (layout->call.saves_counter) return call->counter == start;
  return layout->call.array_size && word_at(vm, caller, layout->call.counter) == start;
}

/* Returns whether the C function of the innermost call has not started, or has returned. */
static bool is_between_calls(Vm *vm, const Walk *walk, const Call *call) {
  return call->function.type == VALUE_C &&
         interpreter_is_between_calls(vm->interpreter, vm->unwinder, &walk->native,
                                      inner_frame_count(walk), call->function.body);
}

/* Returns whether a call is of a C function in no known module. Its slot may be half overwritten,
 * or its module newer than the list of mappings. */
static bool lacks_module(Vm *vm, const Call *call) {
  Maps *maps = vm->unwinder->maps;
  return call->function.type == VALUE_C && maps->module_count > 0 &&
         !maps_module(maps, call->function.body);
}

/* Returns the record that is some calls further in, or `last` if that comes first. */
static uintptr_t record_inwards(const Vm *vm, uintptr_t record, int count, uintptr_t last) {
  for (int i = 0; i < count && record && record != last; i++)
    record = next_record(vm, record, true);
  return record;
}

/* Adds the calls of a coroutine. `is_whole` is cleared if the innermost is being entered or left,
 * which is its caller's time. */
static bool add_calls(Vm *vm, Walk *walk, const Coroutine *coroutine, bool *is_whole) {
  const PucLayout *layout = vm->puc;
  uintptr_t address = coroutine->address;
  uintptr_t innermost = word_at(vm, address, layout->coroutine.call);
  int left_out = coroutine == &walk->coroutines[walk->coroutine_count - 1] ? walk->left_out : 0;
  uintptr_t outside = record_inwards(vm, base_call_of(vm, address), left_out, innermost);
  uintptr_t end = checked_slot(vm, address, word_at(vm, address, layout->coroutine.top));
  bool has_jumped = false;
  uintptr_t record = innermost;
  for (int count = 0; record != outside; count++) {
    if (walk->call_count >= WALK_INNER_CALLS && !has_jumped) {
      uintptr_t outer_end = record_inwards(vm, outside, STORE_OUTER_FRAMES, record);
      walk->has_skipped = walk->has_skipped || outer_end != record;
      has_jumped = true;
      record = outer_end;
    }
    if (!record || record % sizeof(uintptr_t) != 0 || count > STORE_MAX_FRAMES) return false;
    Call call;
    bool is_running = record == innermost && coroutine == walk->coroutines;
    bool is_read = read_call(vm, address, record, end, &call);
    if (is_running) {
      *is_whole = is_read && !is_half_written(vm, address, record, &call) &&
                  !is_between_calls(vm, walk, &call);
    }
    if (!is_running || *is_whole) {
      if (!is_read || lacks_module(vm, &call)) return false;
      call.coroutine = coroutine;
      walk_add(walk, &call);
    }
    end = call.arguments.low - PUC_VALUE_BYTES;
    record = next_record(vm, record, false);
  }
  return true;
}

/* Returns the live counter of the innermost call, or 0 if its line is in doubt. `place` is that of
 * the interpreter's frame. */
static uintptr_t live_counter(Vm *vm, Walk *walk, int place) {
  const Call *call = walk_call(walk, 0);
  /* A stopped thread does not show its registers, and its stack may have only stale copies. */
  if ((walk->registers.known & NATIVE_PRESERVED) != NATIVE_PRESERVED) return 0;
  /* An instruction that makes a call mostly saves the counter first. */
  const Registers *registers = &walk->native.frames[place].registers;
  if (place > 0 && jumps_holds_previous(vm, call, registers)) return call->counter;
  Range counters = {call->prototype.code.low, call->prototype.code.high + 1};
  uintptr_t likeliest[8];
  int count = interpreter_counters(vm->interpreter, vm->view, &walk->native, place, counters,
                                   call->counter, likeliest, sizeof likeliest / sizeof *likeliest);
  for (int i = 1; i < count; i++) {
    if (likeliest[i] == likeliest[0]) continue;
    if (line(vm, &call->prototype, likeliest[i]) != line(vm, &call->prototype, likeliest[0]))
      return 0;
  }
  return count > 0 ? likeliest[0] : 0;
}

/* Gives the innermost call a counter that has the line on which it is, or 0. */
static void update_counter(Vm *vm, Walk *walk, int inner_count) {
  Call *call = walk_call(walk, 0);
  uintptr_t saved = call->counter;
  int place = 0;
  while (place < inner_count && !walk->native.frames[place].is_interpreter) place++;
  bool has_frame = place < inner_count;
  if (!vm->puc->call.saves_counter) call->counter = has_frame ? live_counter(vm, walk, place) : 0;
  /* An instruction that has saved the counter and made a call is the one that runs. */
  if (has_frame && place > 0 && call->counter == saved) return;
  const Registers *registers = has_frame ? &walk->native.frames[place].registers : &walk->registers;
  call->counter = jumps_settle(vm, call, registers);
}

/* Adds what only the C stack shows: the collector, and the live counter. */
static void read_native_stack(Vm *vm, Walk *walk, bool is_whole) {
  NativeStack *native = &walk->native;
  int inner_count = inner_frame_count(walk);
  Call *lua_call = walk_call(walk, 0);
  for (int place = 1; lua_call && lua_call->function.type != VALUE_LUA; place++) {
    lua_call = walk_call(walk, place);
  }
  Range code = lua_call ? lua_call->prototype.code : (Range){0};
  interpreter_mark(vm->interpreter, vm->view, native, inner_count, code);
  walk->leaf_frames =
      interpreter_collector_frames(vm->interpreter, vm->unwinder, native, inner_count);
  if (walk->leaf_frames > 0) walk->leaf = FUNCTION_COLLECTOR;
  /* Lua saves its counter before it calls or collects. */
  bool is_saved = walk->leaf_frames > 0 || !is_whole;
  bool is_in_lua = lua_call && lua_call == walk_call(walk, 0);
  if (is_in_lua && !is_saved) update_counter(vm, walk, inner_count);
}

static bool walk_calls(Vm *vm, Walk *walk) {
  bool is_whole = true;
  for (int i = 0; i < walk->coroutine_count; i++) {
    if (!add_calls(vm, walk, &walk->coroutines[i], &is_whole)) return false;
  }
  read_native_stack(vm, walk, is_whole);
  return true;
}

/* Coroutines */

/* Returns the main coroutine of a coroutine's state, or 0. */
static uintptr_t main_of(Vm *vm, uintptr_t address) {
  const PucLayout *layout = vm->puc;
  if (!is_object(vm, address, PUC_COROUTINE)) return 0;
  uintptr_t global = word_at(vm, address, layout->coroutine.global);
  uintptr_t main = global + (uintptr_t)layout->global.main;
  if (global < VIEW_LOWEST_ADDRESS || !is_object(vm, main, PUC_COROUTINE)) return 0;
  if (word_at(vm, main, layout->coroutine.global) != global) return 0;
  uintptr_t base_slot = word_at(vm, base_call_of(vm, main), layout->call.function);
  uintptr_t stack = word_at(vm, main, layout->coroutine.stack);
  bool is_moving = base_slot == 0 && layout->coroutine.has_offsets;
  bool starts_at_base = stack >= VIEW_LOWEST_ADDRESS && (base_slot == stack || is_moving);
  return starts_at_base && byte_at(vm, main, layout->coroutine.status) == 0 ? main : 0;
}

static bool read_coroutine(Vm *vm, uintptr_t address, Coroutine *coroutine) {
  const PucLayout *layout = vm->puc;
  *coroutine = (Coroutine){.address = address, .main = main_of(vm, address)};
  if (!coroutine->main) return false;
  coroutine->catches = vm_catches(vm, word_at(vm, address, layout->coroutine.catch), 0);
  uintptr_t record = word_at(vm, address, layout->coroutine.call);
  bool is_stopped = byte_at(vm, address, layout->coroutine.status) != 0;
  coroutine->is_active = !is_stopped && record != base_call_of(vm, address);
  Call call;
  if (coroutine->is_active && record % sizeof(uintptr_t) == 0 &&
      read_call(vm, address, record, 0, &call)) {
    coroutine->is_innermost = call.function.type == VALUE_LUA;
    coroutine->c_function = coroutine->is_innermost ? 0 : call.function.body;
  }
  return true;
}

static bool fits_layout(void *data) {
  const LayoutTrial *trial = data;
  Vm *vm = trial->vm;
  uintptr_t main = main_of(vm, trial->address);
  if (!main || registry(vm, main).type != VALUE_TABLE) return false;
  return !trial->is_strict || vm_find_field(vm, registry(vm, main), "_LOADED");
}

static bool recognize(Vm *vm, uintptr_t address, bool is_strict) {
  static const char *const NAMES[] = {"Lua 5.1", "Lua 5.2", "Lua 5.3", "Lua 5.4", "Lua 5.5"};
  if (!is_object(vm, address, PUC_COROUTINE)) return false;
  for (const PucLayout *const *layout = PUC_LAYOUTS; *layout; layout++) {
    vm->puc = *layout;
    vm->name = NAMES[vm->puc->name[2] - '1'];
    if (view_attempt(vm->view, fits_layout, &(LayoutTrial){vm, address, is_strict})) return true;
  }
  return false;
}

const Walker PUC_WALKER = {
    .recognize = recognize,
    .read_coroutine = read_coroutine,
    .walk = walk_calls,
    .read_prototype = read_prototype,
    .line = line,
    .digest = digest,
    .closure = closure_value,
    .read_string = read_string,
    .argument = argument,
    .registry = registry,
    .first_upvalue = first_upvalue,
    .code_of = code_of,
    .nodes = nodes,
    .node_key = node_key,
    .node_value = slot_value,
};
