/* Implements native.h for x86-64 and arm64. */
#include "stack/native.h"

#include <pthread.h>
#include <ucontext.h>

/* The functions that are searched for references are far smaller than this. */
#define MAX_CODE_BYTES 65536

int native_thread_stack(Range *stack) {
  pthread_attr_t attributes;
  int error = pthread_getattr_np(pthread_self(), &attributes);
  if (error) return error;
  void *low = NULL;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  *stack = (Range){(uintptr_t)low, (uintptr_t)low + size};
  return 0;
}

#if defined(__x86_64__)

#define GENERAL_REGISTERS 16

/* The first bytes of some instructions. */
enum {
  CALL = 0xE8,
  JUMP = 0xE9,
  SHORT_JUMP = 0xEB,
  LEA = 0x8D,
  MOVE_TO_ESI = 0xBE,
  MOVE_TO_EDX = 0xBA
};

void native_registers_of_context(const void *context, Registers *registers) {
  static const int PLACES[GENERAL_REGISTERS] = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
      REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
  };
  const greg_t *saved = ((const ucontext_t *)context)->uc_mcontext.gregs;
  *registers = (Registers){.address = (uintptr_t)saved[REG_RIP]};
  for (unsigned i = 0; i < GENERAL_REGISTERS; i++) {
    registers_set(registers, i, (uintptr_t)saved[PLACES[i]]);
  }
}

/* It is in assembly, so that no compiler changes a register first. The address is one byte into
 * the call, where the caller's unwind rule is that of the call. */
__asm__(
    ".pushsection .text\n"
    ".globl native_registers_of_caller\n"
    ".hidden native_registers_of_caller\n"
    ".type native_registers_of_caller, @function\n"
    "native_registers_of_caller:\n"
    "  mov (%rsp), %rax\n"
    "  dec %rax\n"
    "  mov %rax, (%rdi)\n"
    "  movl $0xF0C8, 8(%rdi)\n"
    "  mov %rbx, 16+8*3(%rdi)\n"
    "  mov %rbp, 16+8*6(%rdi)\n"
    "  lea 8(%rsp), %rax\n"
    "  mov %rax, 16+8*7(%rdi)\n"
    "  mov %r12, 16+8*12(%rdi)\n"
    "  mov %r13, 16+8*13(%rdi)\n"
    "  mov %r14, 16+8*14(%rdi)\n"
    "  mov %r15, 16+8*15(%rdi)\n"
    "  ret\n"
    ".popsection");

/* These are rax to rip, and r8 to r15, in the order of asm/perf_regs.h. */
uint64_t native_perf_mask(void) {
  return 0xFF01FF;
}

void native_registers_of_perf(const uint64_t *sampled, Registers *registers) {
  static const int PLACES[GENERAL_REGISTERS] = {0, 3,  2,  1,  4,  5,  6,  7,
                                                9, 10, 11, 12, 13, 14, 15, 16};
  const int instruction_pointer = 8;
  *registers = (Registers){.address = sampled[instruction_pointer]};
  for (unsigned i = 0; i < GENERAL_REGISTERS; i++) registers_set(registers, i, sampled[PLACES[i]]);
}

bool native_redirect(void *context, void (*function)(void)) {
  greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
  /* A function starts with a return address on a stack that was aligned to 16 bytes. */
  greg_t aligned = saved[REG_RSP] & ~(greg_t)15;
  saved[REG_RSP] = aligned - (greg_t)sizeof(void *);
  saved[REG_RIP] = (greg_t)function;
  return true;
}

uintptr_t native_plain_address(uintptr_t address) {
  return address;
}

uintptr_t native_call_target(View *view, uintptr_t return_address) {
  if (view_byte(view, return_address - 5) != CALL) return 0;
  return return_address + (uintptr_t)(intptr_t)view_int(view, return_address - 4);
}

void native_references(View *view, Range code, ReferenceVisit *visit, void *data) {
  if (code.high - code.low > MAX_CODE_BYTES) return;
  uint8_t before = 0;
  /* Each form ends in one byte and a number of 4 bytes. */
  for (uintptr_t at = code.low; at + 5 <= code.high; at++) {
    uint8_t byte = view_byte(view, at);
    uintptr_t number = (uintptr_t)(intptr_t)view_int(view, at + 1);
    uintptr_t relative = at + 5 + number;
    bool is_conditional_jump = before == 0x0F && (byte & 0xF0) == 0x80;
    bool is_relative_operand = (byte & 0xC7) == 0x05;
    if (byte == CALL) visit(data, REFERENCE_CALL, relative);
    if (byte == JUMP || is_conditional_jump) visit(data, REFERENCE_JUMP, relative);
    if (before == LEA && is_relative_operand) visit(data, REFERENCE_ADDRESS, relative);
    /* Code that has a fixed place passes an address as a plain number. */
    if (byte == MOVE_TO_ESI || byte == MOVE_TO_EDX) visit(data, REFERENCE_ADDRESS, number);
    before = byte;
  }
  for (uintptr_t at = code.low; at + 2 <= code.high; at++) {
    if (view_byte(view, at) != SHORT_JUMP) continue;
    visit(data, REFERENCE_SHORT_JUMP, at + 2 + (uintptr_t)(int8_t)view_byte(view, at + 1));
  }
}

#elif defined(__aarch64__)

void native_registers_of_context(const void *context, Registers *registers) {
  const mcontext_t *saved = &((const ucontext_t *)context)->uc_mcontext;
  *registers = (Registers){.address = saved->pc};
  for (unsigned i = 0; i < NATIVE_STACK_POINTER; i++) registers_set(registers, i, saved->regs[i]);
  registers_set(registers, NATIVE_STACK_POINTER, saved->sp);
}

/* It is in assembly, so that no compiler changes a register first. The address is that of the
 * call. */
__asm__(
    ".pushsection .text\n"
    ".balign 4\n"
    ".globl native_registers_of_caller\n"
    ".hidden native_registers_of_caller\n"
    ".type native_registers_of_caller, %function\n"
    "native_registers_of_caller:\n"
    "  sub x1, x30, #4\n"
    "  mov w2, #0xBFF80000\n"
    "  stp x1, x2, [x0]\n"
    "  stp x19, x20, [x0, #16+8*19]\n"
    "  stp x21, x22, [x0, #16+8*21]\n"
    "  stp x23, x24, [x0, #16+8*23]\n"
    "  stp x25, x26, [x0, #16+8*25]\n"
    "  stp x27, x28, [x0, #16+8*27]\n"
    "  str x29, [x0, #16+8*29]\n"
    "  mov x1, sp\n"
    "  str x1, [x0, #16+8*31]\n"
    "  ret\n"
    ".popsection");

/* These are x0 to x30, sp and pc. */
uint64_t native_perf_mask(void) {
  return (UINT64_C(1) << (NATIVE_REGISTER_COUNT + 1)) - 1;
}

void native_registers_of_perf(const uint64_t *sampled, Registers *registers) {
  *registers = (Registers){.address = sampled[NATIVE_REGISTER_COUNT]};
  for (unsigned i = 0; i < NATIVE_REGISTER_COUNT; i++) registers_set(registers, i, sampled[i]);
}

bool native_redirect(void *context, void (*function)(void)) {
  ((ucontext_t *)context)->uc_mcontext.pc = (uintptr_t)function;
  return true;
}

uintptr_t native_plain_address(uintptr_t address) {
  return address & ((UINT64_C(1) << 48) - 1);
}

static int64_t sign_extend(uint32_t number, int bits) {
  int64_t sign = INT64_C(1) << (bits - 1);
  return ((int64_t)number ^ sign) - sign;
}

uintptr_t native_call_target(View *view, uintptr_t return_address) {
  uintptr_t call = return_address - 4;
  uint32_t word = (uint32_t)view_int(view, call);
  bool is_bl = (word & 0xFC000000) == 0x94000000;
  return is_bl ? call + (uintptr_t)(sign_extend(word & 0x3FFFFFF, 26) * 4) : 0;
}

void native_references(View *view, Range code, ReferenceVisit *visit, void *data) {
  if (code.high - code.low > MAX_CODE_BYTES) return;
  uintptr_t pages[NATIVE_REGISTER_COUNT] = {0}; /* What the last ADRP put into each register. */
  for (uintptr_t at = code.low; at + 4 <= code.high; at += 4) {
    uint32_t word = (uint32_t)view_int(view, at);
    bool is_branch = (word & 0x7C000000) == 0x14000000;
    bool is_adrp = (word & 0x9F000000) == 0x90000000;
    bool is_add = (word & 0xFFC00000) == 0x91000000;
    if (is_branch) {
      uintptr_t target = at + (uintptr_t)(sign_extend(word & 0x3FFFFFF, 26) * 4);
      visit(data, word >> 31 ? REFERENCE_CALL : REFERENCE_JUMP, target);
    } else if (is_adrp) {
      uint32_t distance = (word >> 5 & 0x7FFFF) << 2 | (word >> 29 & 3);
      pages[word & 31] = (at & ~(uintptr_t)0xFFF) + (uintptr_t)(sign_extend(distance, 21) * 4096);
    } else if (is_add && pages[word >> 5 & 31]) {
      visit(data, REFERENCE_ADDRESS, pages[word >> 5 & 31] + (word >> 10 & 0xFFF));
    }
  }
}

#else

void native_registers_of_context(const void *context, Registers *registers) {
  (void)context;
  *registers = (Registers){0};
}

void native_registers_of_caller(Registers *registers) {
  *registers = (Registers){0};
}

uint64_t native_perf_mask(void) {
  return 0;
}

void native_registers_of_perf(const uint64_t *sampled, Registers *registers) {
  (void)sampled;
  *registers = (Registers){0};
}

bool native_redirect(void *context, void (*function)(void)) {
  (void)context;
  (void)function;
  return false;
}

uintptr_t native_plain_address(uintptr_t address) {
  return address;
}

uintptr_t native_call_target(View *view, uintptr_t return_address) {
  (void)view;
  (void)return_address;
  return 0;
}

void native_references(View *view, Range code, ReferenceVisit *visit, void *data) {
  (void)view;
  (void)code;
  (void)visit;
  (void)data;
}

#endif
