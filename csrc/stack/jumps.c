/* The interpreter mostly has the instruction that it fetched last in a register. That shows how it
 * came to its counter. */
#include "stack/jumps.h"

/* In a function with more instructions, every one is taken to be a jump's target. */
#define MAX_SEARCHED_INSTRUCTIONS 8192

/* The variable of a numeric loop is this many slots after its index. */
#define LOOP_VARIABLE 3

static uint32_t instruction_at(const Vm *vm, uintptr_t address) {
  return (uint32_t)view_int(vm->view, address);
}

/* The instruction 0 is left out, because some register is nearly always 0. */
static bool is_held(const Vm *vm, uintptr_t address, const Registers *registers) {
  uint32_t instruction = instruction_at(vm, address);
  for (unsigned number = 0; instruction && number < NATIVE_REGISTER_COUNT; number++) {
    if (registers_get(registers, number) == instruction) return true;
  }
  return false;
}

bool jumps_holds_previous(Vm *vm, const Call *call, const Registers *registers) {
  uintptr_t previous = call->counter - PUC_INSTRUCTION_BYTES;
  return range_has(call->prototype.code, previous) && is_held(vm, previous, registers);
}

/* Returns where the instruction at an address can jump to, or 0. */
static uintptr_t target_of(const Vm *vm, uintptr_t address) {
  const PucCode *code = &vm->puc->code;
  uint32_t instruction = instruction_at(vm, address);
  for (const PucJump *jump = code->jumps; jump->operation; jump++) {
    if ((instruction & code->operation_mask) != jump->operation) continue;
    intptr_t distance = jump->sign * (intptr_t)(instruction >> jump->shift) + jump->bias;
    return address + (uintptr_t)(1 + distance) * PUC_INSTRUCTION_BYTES;
  }
  return 0;
}

/* Returns whether a jump starts a numeric loop that is now in its body. Each turn begins by copying
 * the loop's index to its variable. */
static bool starts_running_loop(const Vm *vm, const Call *call, uintptr_t jump) {
  const PucLayout *layout = vm->puc;
  uint32_t instruction = instruction_at(vm, jump);
  if ((instruction & layout->code.operation_mask) != layout->code.loop_start) return false;
  View *view = vm->view;
  uintptr_t record = view_word(view, call->coroutine->address + (uintptr_t)layout->coroutine.call);
  uintptr_t base = view_word(view, record + (uintptr_t)layout->call.base);
  uintptr_t index = base + (uintptr_t)(uint8_t)(instruction >> PUC_LOOP_SHIFT) * PUC_VALUE_BYTES;
  uintptr_t variable = index + LOOP_VARIABLE * PUC_VALUE_BYTES;
  return base % sizeof(uintptr_t) == 0 && view_word(view, index) == view_word(view, variable) &&
         view_byte(view, index + PUC_TAG) == view_byte(view, variable + PUC_TAG);
}

uintptr_t jumps_settle(Vm *vm, const Call *call, const Registers *registers) {
  const Prototype *prototype = &call->prototype;
  Range code = prototype->code;
  if (!range_has(code, call->counter)) return call->counter;
  uintptr_t next = call->counter + PUC_INSTRUCTION_BYTES;
  int line = vm->walker->line(vm, prototype, call->counter);
  if (line == vm->walker->line(vm, prototype, next)) return call->counter;

  bool is_at_previous = jumps_holds_previous(vm, call, registers);
  bool is_at_next = is_held(vm, call->counter, registers);
  bool is_too_long = code.high - code.low > MAX_SEARCHED_INSTRUCTIONS * PUC_INSTRUCTION_BYTES;
  bool may_have_jumped = is_too_long;
  for (uintptr_t at = code.low; !is_too_long && at < code.high; at += PUC_INSTRUCTION_BYTES) {
    if (target_of(vm, at) != call->counter) continue;
    bool has_same_line = vm->walker->line(vm, prototype, at + PUC_INSTRUCTION_BYTES) == line;
    if (has_same_line || starts_running_loop(vm, call, at)) continue;
    may_have_jumped = true;
    is_at_next = is_at_next || is_held(vm, at, registers);
  }
  if (is_at_previous == is_at_next) return may_have_jumped ? 0 : call->counter;
  return is_at_next ? next : call->counter;
}
