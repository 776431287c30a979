/* The walker for LuaJIT 2.1, with and without GC64.
 *
 * LuaJIT keeps its calls in the Lua stack itself. The `base` of a call is its first slot. Just
 * below that are its function and its link, which leads to its caller's base. The base of the
 * innermost call is in a register while the interpreter runs, and in memory otherwise. */
#include "stack/luajit.h"

#include "stack/random.h"

/* With GC64, a value has its type above this many bits. */
#define ADDRESS_BITS 47

/* A Lua stack has at most this many slots, and this many after its official end. */
#define MAX_SLOTS 70000
#define SPARE_SLOTS 16

#define MAX_NODE_MASK (1 << 26)

/* This bounds the searches in global_State. */
#define GLOBAL_BYTES 768

/* A link is a counter of the caller if its low 2 bits are 0. Otherwise it is the distance to the
 * caller's base, with a kind in the low 3. */
enum { LINK_CONTINUATION = 2, LINK_VARARG = 3, LINK_KIND_MASK = 7 };

/* Values */

static const Value NO_VALUE = {VALUE_OTHER, 0, 0};

static Value function_value(Vm *vm, uintptr_t function) {
  const LuajitLayout *layout = vm->luajit;
  if (!is_object(vm, function, LUAJIT_FUNCTION)) return NO_VALUE;
  uintptr_t builtin = byte_at(vm, function, layout->function.builtin);
  if (builtin == BUILTIN_LUA) {
    uintptr_t prototype = prototype_of(vm, function);
    return (Value){is_library_prototype(vm, prototype) ? VALUE_C : VALUE_LUA, function, prototype};
  }
  uintptr_t code = word_at(vm, function, layout->function.c_function);
  return (Value){VALUE_C, function, builtin == BUILTIN_C ? code : builtin};
}

static uintptr_t object_in(const Vm *vm, uint64_t slot) {
  return slot & ((UINT64_C(1) << (has_gc64(vm) ? ADDRESS_BITS : 32)) - 1);
}

static Value slot_value(Vm *vm, uintptr_t address) {
  uint64_t slot = address % SLOT_BYTES == 0 ? word_at(vm, address, 0) : 0;
  uintptr_t object = object_in(vm, slot);
  switch (~slot >> (has_gc64(vm) ? ADDRESS_BITS : 32)) {
    case LUAJIT_STRING:
      return (Value){VALUE_STRING, object, 0};
    case LUAJIT_TABLE:
      return (Value){VALUE_TABLE, object, 0};
    case LUAJIT_FUNCTION:
      return function_value(vm, object);
    default:
      return NO_VALUE;
  }
}

static Value argument(Vm *vm, Range slots, int place) {
  uintptr_t slot = slots.low + (uintptr_t)place * SLOT_BYTES;
  return range_has(slots, slot) ? slot_value(vm, slot) : NO_VALUE;
}

static uintptr_t global_of(const Vm *vm, uintptr_t coroutine) {
  return reference_at(vm, coroutine, vm->luajit->coroutine.global);
}

static Value registry(Vm *vm, uintptr_t main) {
  int offset = vm->main_offset + vm->luajit->global.registry;
  offset += offset % SLOT_BYTES;
  return slot_value(vm, global_of(vm, main) + (uintptr_t)offset);
}

static Value first_upvalue(Vm *vm, Value c_function) {
  const LuajitLayout *layout = vm->luajit;
  bool has_one = byte_at(vm, c_function.object, layout->function.builtin) != BUILTIN_LUA &&
                 byte_at(vm, c_function.object, layout->function.upvalue_count) > 0;
  return has_one ? slot_value(vm, c_function.object + (uintptr_t)layout->function.upvalue)
                 : NO_VALUE;
}

/* A built-in function has C code too, if only for the cases that its assembly leaves out. */
static uintptr_t code_of(Vm *vm, Value c_function) {
  return word_at(vm, c_function.object, vm->luajit->function.c_function);
}

static bool read_string(Vm *vm, uintptr_t address, Range *bytes) {
  const LuajitLayout *layout = vm->luajit;
  if (!is_object(vm, address, LUAJIT_STRING)) return false;
  uintptr_t start = address + (uintptr_t)layout->string.bytes;
  *bytes = (Range){start, start + count_at(vm, address, layout->string.size)};
  return bytes->low <= bytes->high;
}

static Range nodes(Vm *vm, uintptr_t table, size_t *node_size) {
  const LuajitLayout *layout = vm->luajit;
  *node_size = (size_t)layout->table.node_size;
  if (!is_object(vm, table, LUAJIT_TABLE)) return (Range){0};
  uintptr_t first = reference_at(vm, table, layout->table.nodes);
  size_t mask = count_at(vm, table, layout->table.node_mask);
  return mask < MAX_NODE_MASK ? (Range){first, first + (mask + 1) * *node_size} : (Range){0};
}

static Value node_key(Vm *vm, uintptr_t node) {
  return slot_value(vm, node + (uintptr_t)vm->luajit->table.key);
}

/* Prototypes */

static bool read_prototype(Vm *vm, uintptr_t address, Prototype *prototype) {
  const LuajitLayout *layout = vm->luajit;
  if (!is_object(vm, address, LUAJIT_PROTOTYPE)) return false;
  uintptr_t code = address + (uintptr_t)layout->prototype.size;
  uintptr_t code_count = count_at(vm, address, layout->prototype.code_count);
  /* The objects lie before this address, and the numbers after it. */
  uintptr_t middle = reference_at(vm, address, layout->prototype.constants);
  uintptr_t object_count = count_at(vm, address, layout->prototype.object_count);
  uintptr_t number_count = count_at(vm, address, layout->prototype.number_count);
  uint32_t line = count_at(vm, address, layout->prototype.line);
  uint32_t span = count_at(vm, address, layout->prototype.line_span);
  *prototype = (Prototype){
      .address = address,
      .code = {code, code + code_count * INSTRUCTION_BYTES},
      .constants = {middle - object_count * (uintptr_t)layout->reference_size,
                    middle + number_count * SLOT_BYTES},
      .lines = reference_at(vm, address, layout->prototype.lines),
      .chunk = reference_at(vm, address, layout->prototype.chunk),
      .line = (int)line,
      .last_line = line == 0 ? 0 : (int)(line + span),
  };
  return code_count > 0 && prototype->constants.low >= prototype->code.high;
}

static size_t line_bytes(const Vm *vm, const Prototype *prototype) {
  uint32_t span = count_at(vm, prototype->address, vm->luajit->prototype.line_span);
  return span <= UINT8_MAX ? 1 : span <= UINT16_MAX ? 2 : 4;
}

/* The first instruction is the function's header, which has no line of its own. */
static int line(Vm *vm, const Prototype *prototype, uintptr_t counter) {
  uintptr_t started = (counter - prototype->code.low) / INSTRUCTION_BYTES;
  if (!prototype->lines) return 0;
  if (started < 2) return prototype->line;
  size_t size = line_bytes(vm, prototype);
  uint32_t offset = 0;
  view_read(vm->view, prototype->lines + (started - 2) * size, &offset, size);
  int found = (int)((uint32_t)prototype->line + offset);
  return found > 0 ? found : 0;
}

/* The instructions are left out, because the compiler changes them. */
static uint64_t digest(Vm *vm, const Prototype *prototype, Words *words) {
  const LuajitLayout *layout = vm->luajit;
  size_t count = (prototype->code.high - prototype->code.low) / INSTRUCTION_BYTES;
  size_t size = (count - 1) * line_bytes(vm, prototype);
  uint64_t hash = random_hash(0, count);
  hash =
      view_hash(vm->view, hash, prototype->lines, size < VM_DIGEST_BYTES ? size : VM_DIGEST_BYTES);
  uintptr_t middle = reference_at(vm, prototype->address, layout->prototype.constants);
  for (uintptr_t i = 0; i < VM_DIGEST_CONSTANTS; i++) {
    uintptr_t object = middle - (i + 1) * (uintptr_t)layout->reference_size;
    uintptr_t number = middle + i * SLOT_BYTES;
    if (range_has(prototype->constants, object)) {
      hash = vm_digest_string(vm, hash, reference_at(vm, object, 0), words);
    }
    if (range_has(prototype->constants, number)) hash = random_hash(hash, word_at(vm, number, 0));
  }
  return hash;
}

/* Calls */

/* One place in a coroutine's stack. */
typedef struct {
  uintptr_t base;
  uintptr_t counter; /* That of the call at `base`, or 0. */
  Tier tier;
} Position;

static uintptr_t header_bytes(const Vm *vm) {
  return has_gc64(vm) ? 2 * SLOT_BYTES : SLOT_BYTES;
}

static uintptr_t function_below(const Vm *vm, uintptr_t base) {
  return object_in(vm, word_at(vm, base - header_bytes(vm), 0));
}

static uintptr_t link_below(const Vm *vm, uintptr_t base) {
  return reference_at(vm, base, -vm->luajit->reference_size);
}

/* Returns the base of a call, from that of its callee and its own counter. */
static uintptr_t base_of_caller(const Vm *vm, uintptr_t callee, uintptr_t counter) {
  uintptr_t slot = byte_at(vm, counter - INSTRUCTION_BYTES, 1);
  return callee - header_bytes(vm) - slot * SLOT_BYTES;
}

/* Returns the bases that a coroutine's calls can have. The lowest is that of no call. */
static Range bases_of(const Vm *vm, uintptr_t coroutine) {
  const LuajitLayout *layout = vm->luajit;
  uintptr_t stack = reference_at(vm, coroutine, layout->coroutine.stack);
  uintptr_t end = reference_at(vm, coroutine, layout->coroutine.stack_end);
  if (stack % SLOT_BYTES != 0 || end - stack > MAX_SLOTS * SLOT_BYTES) return (Range){0};
  return (Range){stack + header_bytes(vm), end + SPARE_SLOTS * SLOT_BYTES};
}

static bool is_base(Range bases, uintptr_t base) {
  return range_has(bases, base) && base % SLOT_BYTES == 0;
}

static bool read_call(Vm *vm, Position position, uintptr_t end, Call *call) {
  uintptr_t function = function_below(vm, position.base);
  *call = (Call){
      .function = function_value(vm, function),
      .counter = position.counter,
      .arguments = {position.base, end},
      .tier = position.tier,
  };
  if (call->function.type == VALUE_OTHER) return false;
  uintptr_t prototype = prototype_of(vm, function);
  if (!prototype) return true;
  return read_prototype(vm, prototype, &call->prototype) &&
         (!position.counter || prototype_has(&call->prototype, position.counter));
}

static Position caller_of(const Vm *vm, uintptr_t base, uintptr_t link) {
  if (link % INSTRUCTION_BYTES == 0) {
    return (Position){base_of_caller(vm, base, link), link, TIER_INTERPRETED};
  }
  Position caller = {base - (link & ~(uintptr_t)LINK_KIND_MASK), 0, TIER_INTERPRETED};
  /* A metamethod has its caller's counter in a header of its own. So has a call that lies between
   * two traces. */
  if ((link & LINK_KIND_MASK) == LINK_CONTINUATION) {
    caller.counter = link_below(vm, base - header_bytes(vm));
    int operation = byte_at(vm, caller.counter, -INSTRUCTION_BYTES);
    if (operation >= LUAJIT_FIRST_CALL && operation <= LUAJIT_LAST_CALL)
      caller.tier = TIER_COMPILED;
  }
  return caller;
}

/* Goes through the calls of a coroutine, from the innermost outwards. */
typedef struct {
  uintptr_t coroutine;
  Range bases;
  Position position; /* Its base is the lowest after the last call, and 0 if the stack is bad. */
  uintptr_t end;     /* The slot after the call's arguments. */
} Cursor;

static bool is_at_call(const Cursor *cursor) {
  return cursor->position.base && cursor->position.base != cursor->bases.low;
}

static void move_to(Cursor *cursor, Position position) {
  cursor->position = position;
  if (!is_base(cursor->bases, position.base)) cursor->position.base = 0;
}

/* Moves one base outwards, and returns the link that led there. */
static uintptr_t follow_link(const Vm *vm, Cursor *cursor) {
  uintptr_t base = cursor->position.base;
  uintptr_t link = link_below(vm, base);
  Position caller = caller_of(vm, base, link);
  cursor->end = base - header_bytes(vm);
  move_to(cursor, caller.base < base ? caller : (Position){0});
  return link;
}

/* The VM makes calls without a function, which have the coroutine in its place. */
static void skip_empty_calls(const Vm *vm, Cursor *cursor) {
  while (is_at_call(cursor) && function_below(vm, cursor->position.base) == cursor->coroutine) {
    follow_link(vm, cursor);
  }
}

static Cursor first_call(const Vm *vm, uintptr_t coroutine, Position position) {
  Cursor cursor = {.coroutine = coroutine, .bases = bases_of(vm, coroutine)};
  cursor.end = word_at(vm, coroutine, vm->luajit->coroutine.top);
  move_to(&cursor, position);
  skip_empty_calls(vm, &cursor);
  return cursor;
}

static void next_call(const Vm *vm, Cursor *cursor) {
  /* A function with `...` moves to a second base, whose link leads to the first. */
  bool is_first_base = (follow_link(vm, cursor) & LINK_KIND_MASK) == LINK_VARARG;
  if (is_first_base && is_at_call(cursor)) follow_link(vm, cursor);
  skip_empty_calls(vm, cursor);
}

/* Returns how many calls there are from a cursor on that are not left out. It is negative if some
 * of those that are have ended. */
static int wanted_calls(const Vm *vm, const Walk *walk, Cursor cursor) {
  bool is_last = cursor.coroutine == walk->coroutines[walk->coroutine_count - 1].address;
  if (!is_last || walk->left_out <= 0) return MAX_SLOTS;
  int count = 0;
  for (; is_at_call(&cursor); next_call(vm, &cursor)) count++;
  return cursor.position.base ? count - walk->left_out : MAX_SLOTS;
}

/* Adds up to `count` calls, and leaves the cursor after them. */
static bool add_calls(Vm *vm, Walk *walk, const Coroutine *coroutine, Cursor *cursor, int count) {
  for (int i = 0; i < count && is_at_call(cursor); i++) {
    Call call;
    if (!read_call(vm, cursor->position, cursor->end, &call)) return false;
    call.coroutine = coroutine;
    walk_add(walk, &call);
    next_call(vm, cursor);
  }
  return cursor->position.base != 0;
}

/* Adds a call of the walk's `callee`, which runs inside the compiled code of its caller. */
static void add_callee(Vm *vm, Walk *walk, Tier tier) {
  Call call = {function_value(vm, walk->callee), .coroutine = walk->coroutines, .tier = tier};
  if (call.function.type == VALUE_LUA && read_prototype(vm, call.function.body, &call.prototype)) {
    call.counter = call.prototype.code.low;
  }
  walk_add(walk, &call);
}

/* Returns whether the interpreter can have a base and a counter together. */
static bool is_in_step(Vm *vm, Range bases, Position position, bool is_innermost_frame) {
  Call call;
  if (!is_base(bases, position.base) || position.base == bases.low) return false;
  if (!read_call(vm, position, 0, &call)) return false;
  if (call.prototype.address) return true;
  /* A function that is not Lua has one instruction. */
  uintptr_t code = reference_at(vm, call.function.object, vm->luajit->function.code);
  if (position.counter == code + INSTRUCTION_BYTES) return true;
  /* It fetches its caller's counter before it calls C, and before it is left. While it is left, its
   * slot may have its result. */
  return !is_innermost_frame && position.counter == link_below(vm, position.base);
}

/* Finds the interpreter's position from the registers that its frame has. While it calls C, the
 * base may be in another register or in the coroutine. While it makes or ends a call, the counter
 * may be the caller's and the base the callee's. */
static Position interpreted_position(Vm *vm, const Walk *walk, const Registers *registers,
                                     bool is_innermost_frame) {
  const LuajitLayout *layout = vm->luajit;
  uintptr_t coroutine = walk->coroutines[0].address;
  Range bases = bases_of(vm, coroutine);
  uintptr_t counter = registers_get(registers, (unsigned)layout->c_frame.counter_register);
  uintptr_t candidates[] = {
      registers_get(registers, (unsigned)layout->c_frame.base_register),
      registers_get(registers, (unsigned)layout->c_frame.spare_base_register),
      word_at(vm, coroutine, layout->coroutine.base),
  };
  bool may_be_counter = counter >= VIEW_LOWEST_ADDRESS && counter % INSTRUCTION_BYTES == 0;
  for (size_t i = 0; counter && i < sizeof candidates / sizeof *candidates; i++) {
    if (!is_base(bases, candidates[i])) continue;
    Position position = {candidates[i], counter, TIER_INTERPRETED};
    if (is_in_step(vm, bases, position, is_innermost_frame)) return position;
    if (!may_be_counter) continue;
    position.base = base_of_caller(vm, position.base, counter);
    if (is_in_step(vm, bases, position, is_innermost_frame)) return position;
  }
  /* The register of the counter has other uses for a moment, but that of the base has none. */
  return (Position){is_innermost_frame ? candidates[0] : 0, 0, TIER_INTERPRETED};
}

/* Returns whether the interpreter is about to fetch the instruction at its counter. It may have
 * jumped there, so the one before need not have run. */
static bool is_fetching(Vm *vm, uintptr_t address) {
  const LuajitLayout *layout = vm->luajit;
  View *code = vm->unwinder->maps->view;
  view_continue(code);
  for (int back = 0; back <= layout->fetch.reach; back++) {
    uint64_t found = view_number(code, address - (uintptr_t)back, (size_t)layout->fetch.size);
    if (found == layout->fetch.code) return true;
  }
  return false;
}

/* Makes the interpreter's frame the last native one that is inside the innermost catch, and goes on
 * from there. A trace has no unwind table, and the VM's own is wrong for its small routines.
 * Returns the place of that frame, or -1. */
static int restart_at_interpreter(Vm *vm, Walk *walk) {
  const LuajitLayout *layout = vm->luajit;
  NativeStack *native = &walk->native;
  uintptr_t c_frame = walk->coroutines[0].catches.low;
  uintptr_t stack_pointer = registers_get(&walk->registers, NATIVE_STACK_POINTER);
  if (!stack_pointer || stack_pointer > c_frame) return -1;
  int place = 0;
  while (place < native->count && native->frames[place].stack.low < c_frame) {
    const NativeFrame *frame = &native->frames[place];
    if (frame->stack.high > c_frame || !frame->function.low) break;
    place++;
  }
  if (place == UNWIND_MAX_FRAMES) return -1;
  bool is_found = place < native->count && native->frames[place].stack.low == c_frame;
  if (is_found && native->frames[place].stack.high == c_frame + (uintptr_t)layout->c_frame.size) {
    return place;
  }
  Registers registers = place < native->count ? native->frames[place].registers : walk->registers;
  Range stack = {c_frame, c_frame + (uintptr_t)layout->c_frame.size};
  native->frames[place] = (NativeFrame){.registers = registers, .stack = stack};
  native->count = place + 1;
  if (walk->wants_native) {
    Registers caller = {.address = word_at(vm, c_frame, layout->c_frame.return_address)};
    registers_set(&caller, NATIVE_STACK_POINTER, stack.high);
    registers_set(&caller, NATIVE_FRAME_POINTER,
                  word_at(vm, c_frame, layout->c_frame.frame_pointer));
    unwind(vm->unwinder, vm->view, caller, true, native);
  }
  return place;
}

static void mark_interpreter(Vm *vm, Walk *walk) {
  const LuajitLayout *layout = vm->luajit;
  NativeStack *native = &walk->native;
  for (NativeFrame *frame = native->frames; frame < native->frames + native->count; frame++) {
    if (frame->stack.high - frame->stack.low != (uintptr_t)layout->c_frame.size) continue;
    uintptr_t owner = reference_at(vm, frame->stack.low, layout->c_frame.coroutine);
    for (int i = 0; i < walk->coroutine_count; i++) {
      if (owner == walk->coroutines[i].address) frame->is_interpreter = true;
    }
  }
}

static int vm_state(const Vm *vm, uintptr_t global) {
  return (int)count_at(vm, global, vm->main_offset + vm->luajit->global.state);
}

/* Returns whether the program has turned the compiler off. LuaJIT does so itself as it closes a
 * state. Only finalizers run then, and it never compiles those, so they do not count. */
static bool is_compiler_off(const Vm *vm, uintptr_t global) {
  const LuajitLayout *layout = vm->luajit;
  uintptr_t string = global + (uintptr_t)(vm->main_offset + layout->global.empty_string);
  /* If the empty string is not here, a fork of LuaJIT has moved the flags that follow it. */
  if (byte_at(vm, string, layout->type) != LUAJIT_STRING) return false;
  if (count_at(vm, string, layout->string.size) != 0) return false;
  uint8_t hook_mask = byte_at(vm, string, layout->string.bytes + LUAJIT_HOOK_MASK);
  uint8_t dispatch_mode = byte_at(vm, string, layout->string.bytes + LUAJIT_DISPATCH_MODE);
  return !(hook_mask & LUAJIT_RUNS_FINALIZER) && !(dispatch_mode & LUAJIT_COMPILER_ON);
}

/* Completes a walk in which no trace runs. Returns false if its calls do not fit the VM's state. */
static bool read_state(Vm *vm, Walk *walk, int state, int interpreter) {
  Call *innermost = walk_call(walk, 0);
  if (state == LUAJIT_IN_C) return !innermost || innermost->function.type == VALUE_C;
  if (state == LUAJIT_IN_INTERPRETER) {
    bool has_next = innermost && range_has(innermost->prototype.code, innermost->counter);
    if (has_next && is_fetching(vm, walk->registers.address)) {
      innermost->counter += INSTRUCTION_BYTES;
    }
    return true;
  }
  walk->leaf = state == LUAJIT_IN_COLLECTOR ? FUNCTION_COLLECTOR : FUNCTION_COMPILER;
  /* An exit makes the objects that the trace has put off, for whichever function it has inlined. */
  if (state == LUAJIT_IN_EXIT && walk->is_allocating) walk->leaf = FUNCTION_INLINED;
  walk->leaf_frames = interpreter > 0 ? interpreter : 0;
  return true;
}

/* Adds the calls of the running coroutine. `interpreter` is the place of its native frame, or -1.
 */
static bool add_running_calls(Vm *vm, Walk *walk, int interpreter) {
  const LuajitLayout *layout = vm->luajit;
  const Coroutine *coroutine = &walk->coroutines[0];
  uintptr_t global = global_of(vm, coroutine->address);
  Position position = {word_at(vm, coroutine->address, layout->coroutine.base), 0, TIER_UNKNOWN};
  /* After a yield, the VM still names the coroutine that has yielded. */
  bool is_current = reference_at(vm, global, vm->running_offset) == coroutine->address;
  int state = is_current ? vm_state(vm, global) : ~LUAJIT_IN_C;
  uintptr_t trace_base = reference_at(vm, global, vm->running_offset + layout->reference_size);
  if (state >= 0 || (~state == LUAJIT_IN_COLLECTOR && trace_base)) {
    position = (Position){trace_base, 0, TIER_COMPILED};
  } else if (~state == LUAJIT_IN_COLLECTOR) {
    position.tier = TIER_INTERPRETED;
  } else if (~state == LUAJIT_IN_INTERPRETER) {
    if (interpreter < 0) {
      vm->needs_registers = !walk->registers.known;
      return false;
    }
    const Registers *registers = &walk->native.frames[interpreter].registers;
    position = interpreted_position(vm, walk, registers, interpreter == 0);
    if (is_compiler_off(vm, global)) position.tier = TIER_COMPILER_OFF;
  }
  Cursor cursor = first_call(vm, coroutine->address, position);
  int wanted = wanted_calls(vm, walk, cursor);
  if (!add_calls(vm, walk, coroutine, &cursor, wanted)) return false;
  bool calls_callee = walk->callee && wanted >= 0 && is_at_call(&cursor);
  bool has_frames = ~state == LUAJIT_IN_INTERPRETER || ~state == LUAJIT_IN_C;
  if (calls_callee && wanted == 0 && !has_frames) add_callee(vm, walk, position.tier);
  if (state < 0) return read_state(vm, walk, ~state, interpreter);
  uintptr_t hidden = calls_callee ? prototype_of(vm, function_below(vm, cursor.position.base)) : 0;
  return luajit_read_trace(vm, walk, global, state, interpreter, hidden);
}

static bool walk_calls(Vm *vm, Walk *walk) {
  bool has_running = walk->coroutine_count > 0 && !walk->coroutines[0].is_set_aside;
  if (has_running) {
    int interpreter = restart_at_interpreter(vm, walk);
    if (walk->wants_native) mark_interpreter(vm, walk);
    if (!add_running_calls(vm, walk, interpreter)) return false;
  }
  for (int i = has_running; i < walk->coroutine_count; i++) {
    const Coroutine *waiter = &walk->coroutines[i];
    uintptr_t base = word_at(vm, waiter->address, vm->luajit->coroutine.base);
    Cursor cursor = first_call(vm, waiter->address, (Position){base, 0, TIER_UNKNOWN});
    if (!add_calls(vm, walk, waiter, &cursor, wanted_calls(vm, walk, cursor))) return false;
  }
  return true;
}

/* Coroutines */

/* Returns whether an address is that of the main coroutine of a global_State. */
static bool is_main_of(const Vm *vm, uintptr_t main, uintptr_t global) {
  return global - main <= LUAJIT_MAX_COROUTINE_BYTES && is_object(vm, main, LUAJIT_COROUTINE) &&
         global_of(vm, main) == global;
}

static bool read_coroutine(Vm *vm, uintptr_t address, Coroutine *coroutine) {
  const LuajitLayout *layout = vm->luajit;
  if (!is_object(vm, address, LUAJIT_COROUTINE)) return false;
  uintptr_t global = global_of(vm, address);
  if (global % SLOT_BYTES != 0) return false;
  *coroutine = (Coroutine){.address = address, .main = reference_at(vm, global, vm->main_offset)};
  if (!is_main_of(vm, coroutine->main, global)) return false;
  uintptr_t c_frame = word_at(vm, address, layout->coroutine.c_frame);
  coroutine->catches = vm_catches(vm, c_frame, layout->c_frame.outer);
  coroutine->is_active = c_frame != 0;
  coroutine->is_innermost = c_frame != 0 && vm_state(vm, global) != ~LUAJIT_IN_C &&
                            reference_at(vm, global, vm->running_offset) == address;
  return true;
}

/* cur_L follows two instructions that call a C function, and ask for a stack of 20 slots. */
static int find_running_offset(const Vm *vm, uintptr_t global) {
  const uint32_t slots = 20;
  for (int offset = vm->main_offset; offset < GLOBAL_BYTES; offset += INSTRUCTION_BYTES) {
    uint32_t first = count_at(vm, global, offset);
    uint32_t second = count_at(vm, global, offset + INSTRUCTION_BYTES);
    if (first >> 8 == slots && second - first <= 1) return offset + 2 * INSTRUCTION_BYTES;
  }
  return 0;
}

static bool fits_layout(void *data) {
  const LayoutTrial *trial = data;
  Vm *vm = trial->vm;
  uintptr_t address = trial->address;
  if (!is_object(vm, address, LUAJIT_COROUTINE)) return false;
  uintptr_t global = global_of(vm, address);
  if (global % SLOT_BYTES != 0 || !bases_of(vm, address).low) return false;
  vm->traces_offset = 0;
  for (int offset = 0; offset < GLOBAL_BYTES; offset += vm->luajit->reference_size) {
    uintptr_t main = reference_at(vm, global, offset);
    if (!is_main_of(vm, main, global)) continue;
    vm->main_offset = offset;
    vm->running_offset = find_running_offset(vm, global);
    Value table = registry(vm, main);
    /* The collector's lists come first, and any of them may start with the main coroutine. */
    if (!vm->running_offset || table.type != VALUE_TABLE) continue;
    if (!trial->is_strict || vm_find_field(vm, table, "_LOADED")) return true;
  }
  return false;
}

static bool recognize(Vm *vm, uintptr_t address, bool is_strict) {
  vm->name = "LuaJIT 2.1";
  for (const LuajitLayout *const *layout = LUAJIT_LAYOUTS; *layout; layout++) {
    vm->luajit = *layout;
    if (view_attempt(vm->view, fits_layout, &(LayoutTrial){vm, address, is_strict})) return true;
  }
  return false;
}

const Walker LUAJIT_WALKER = {
    .recognize = recognize,
    .read_coroutine = read_coroutine,
    .walk = walk_calls,
    .read_prototype = read_prototype,
    .line = line,
    .digest = digest,
    .closure = function_value,
    .read_string = read_string,
    .argument = argument,
    .registry = registry,
    .first_upvalue = first_upvalue,
    .code_of = code_of,
    .nodes = nodes,
    .node_key = node_key,
    .node_value = slot_value,
};
