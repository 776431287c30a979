/* What the two parts of LuaJIT's walker share: luajit.c, and luajit_traces.c for compiled code. */
#ifndef LUAPERF_STACK_LUAJIT_H
#define LUAPERF_STACK_LUAJIT_H

#include "stack/vm.h"

#define SLOT_BYTES 8
#define INSTRUCTION_BYTES 4

/* The `builtin` of a function. The others each stand for one function of the library. */
enum { BUILTIN_LUA, BUILTIN_C };

static inline uintptr_t word_at(const Vm *vm, uintptr_t address, int offset) {
  return view_word(vm->view, address + (uintptr_t)offset);
}

static inline uint32_t count_at(const Vm *vm, uintptr_t address, int offset) {
  return (uint32_t)view_int(vm->view, address + (uintptr_t)offset);
}

static inline uint8_t byte_at(const Vm *vm, uintptr_t address, int offset) {
  return view_byte(vm->view, address + (uintptr_t)offset);
}

static inline uintptr_t reference_at(const Vm *vm, uintptr_t address, int offset) {
  return view_number(vm->view, address + (uintptr_t)offset, (size_t)vm->luajit->reference_size);
}

static inline bool has_gc64(const Vm *vm) {
  return vm->luajit->reference_size == 8;
}

static inline bool is_object(const Vm *vm, uintptr_t address, int type) {
  return address % SLOT_BYTES == 0 && byte_at(vm, address, vm->luajit->type) == type;
}

/* Some of the library is written in Lua. It has no source, and so counts as C. */
static inline bool is_library_prototype(const Vm *vm, uintptr_t prototype) {
  return count_at(vm, prototype, vm->luajit->prototype.line) == UINT32_MAX;
}

static inline uintptr_t prototype_of(const Vm *vm, uintptr_t function) {
  const LuajitLayout *layout = vm->luajit;
  if (byte_at(vm, function, layout->function.builtin) != BUILTIN_LUA) return 0;
  return reference_at(vm, function, layout->function.code) - (uintptr_t)layout->prototype.size;
}

/* Gives the innermost call the place at which the running trace starts, since compiled code has no
 * counter. `number` is the one that the VM has stored, and `interpreter` is the place of the VM's
 * native frame, or -1. `hidden` is 0, or a prototype whose code counts as the innermost call's own.
 * Returns false if there is no such trace. */
bool luajit_read_trace(Vm *vm, Walk *walk, uintptr_t global, int number, int interpreter,
                       uintptr_t hidden);

#endif
