/* Finds a function's entry in .eh_frame, and runs its instructions up to an address. The format is
 * DWARF's call frame information, with the changes that the Linux Standard Base describes. An FDE
 * is the entry of one function, and a CIE holds what many of them share. */
#include "stack/unwind.h"

#include <string.h>

#define MAX_ENTRY_BYTES (1 << 20)
#define MAX_ENTRIES_WITHOUT_INDEX 200000
#define MAX_EXPRESSION_BYTES 32
#define MAX_REMEMBERED 4

/* How a pointer is encoded: its form is in the low bits, and what it counts from is above them. */
enum { FORM_MASK = 0x0F, FORM_SIGNED = 0x08, BASE_MASK = 0x70, BASE_ITSELF = 0x10 };
enum { FORM_WORD, FORM_LEB, FORM_2_BYTES, FORM_4_BYTES, FORM_8_BYTES };

/* The index has pairs of signed numbers of 4 bytes, which count from its start. */
#define INDEX_ENCODING 0x3B

typedef struct {
  View *view;
  uintptr_t at;
} Cursor;

static uint64_t take_unsigned(Cursor *cursor, size_t size) {
  uint64_t number = 0;
  view_read(cursor->view, cursor->at, &number, size);
  cursor->at += size;
  return number;
}

static uint64_t with_sign(uint64_t number, unsigned bits) {
  uint64_t sign = UINT64_C(1) << (bits < 64 ? bits - 1 : 63);
  return (number ^ sign) - sign;
}

/* Takes a number in LEB128, which has 7 bits in each byte. */
static uint64_t take_leb(Cursor *cursor, bool is_signed) {
  uint64_t number = 0;
  unsigned bits = 0;
  for (uint64_t byte = 0x80; (byte & 0x80) && bits < 64; bits += 7) {
    byte = take_unsigned(cursor, 1);
    number |= (byte & 0x7F) << bits;
  }
  return is_signed ? with_sign(number, bits) : number;
}

static uintptr_t take_pointer(Cursor *cursor, unsigned encoding) {
  uintptr_t base = (encoding & BASE_MASK) == BASE_ITSELF ? cursor->at : 0;
  unsigned form = encoding & FORM_MASK & ~FORM_SIGNED;
  bool is_signed = encoding & FORM_SIGNED;
  if (form == FORM_LEB) return base + take_leb(cursor, is_signed);
  unsigned size = form == FORM_2_BYTES ? 2 : form == FORM_4_BYTES ? 4 : 8;
  uint64_t number = take_unsigned(cursor, size);
  return base + (is_signed ? with_sign(number, 8 * size) : number);
}

typedef struct {
  uintptr_t address;
  uint64_t code_factor;
  uint64_t data_factor;
  unsigned pointer_encoding;
  bool has_extra_data;
  Range instructions;
} Cie;

typedef struct {
  Cie cie;
  Range function;
  Range instructions;
} Fde;

static bool read_cie(View *view, uintptr_t address, Cie *cie) {
  Cursor cursor = {view, address};
  uint64_t size = take_unsigned(&cursor, 4);
  uintptr_t end = cursor.at + size;
  if (size > MAX_ENTRY_BYTES || take_unsigned(&cursor, 4) != 0) return false;
  uint64_t version = take_unsigned(&cursor, 1);
  char letters[8] = "";
  for (size_t i = 0; i < sizeof letters - 1; i++) {
    letters[i] = (char)take_unsigned(&cursor, 1);
    if (!letters[i]) break;
  }
  *cie = (Cie){.has_extra_data = letters[0] == 'z'};
  cie->code_factor = take_leb(&cursor, false);
  cie->data_factor = take_leb(&cursor, true);
  uint64_t column = version == 1 ? take_unsigned(&cursor, 1) : take_leb(&cursor, false);
  uint64_t extra_size = cie->has_extra_data ? take_leb(&cursor, false) : 0;
  cie->instructions = (Range){cursor.at + extra_size, end};
  for (const char *letter = letters; *letter; letter++) {
    if (*letter == 'R') cie->pointer_encoding = (unsigned)take_unsigned(&cursor, 1);
    if (*letter == 'L') take_unsigned(&cursor, 1);
    if (*letter == 'P') take_pointer(&cursor, (unsigned)take_unsigned(&cursor, 1));
  }
  if (column != NATIVE_RETURN || extra_size > size) return false;
  cie->address = address;
  return true;
}

/* It keeps the CIE that `fde` has, if that is this entry's too. */
static bool read_fde(View *view, uintptr_t address, Fde *fde) {
  Cursor cursor = {view, address};
  uint64_t size = take_unsigned(&cursor, 4);
  uintptr_t start = cursor.at;
  uintptr_t cie = start - take_unsigned(&cursor, 4);
  if (size > MAX_ENTRY_BYTES || cie == start) return false;
  if (cie != fde->cie.address && !read_cie(view, cie, &fde->cie)) return false;
  fde->function.low = take_pointer(&cursor, fde->cie.pointer_encoding);
  fde->function.high =
      fde->function.low + take_pointer(&cursor, fde->cie.pointer_encoding & FORM_MASK);
  uint64_t extra_size = fde->cie.has_extra_data ? take_leb(&cursor, false) : 0;
  fde->instructions = (Range){cursor.at + extra_size, start + size};
  return extra_size <= size;
}

static bool search_index(View *view, uintptr_t index, uintptr_t address, Fde *fde) {
  Cursor cursor = {view, index};
  uint8_t header[4];
  view_read(view, index, header, sizeof header);
  cursor.at += sizeof header;
  take_pointer(&cursor, header[1]);
  uint32_t count = (uint32_t)take_pointer(&cursor, header[2]);
  if (header[0] != 1 || header[3] != INDEX_ENCODING || count == 0) return false;
  uintptr_t low = 0;
  for (uintptr_t high = count; high - low > 1;) {
    uintptr_t middle = low + (high - low) / 2;
    if (index + (uintptr_t)view_int(view, cursor.at + 8 * middle) <= address) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return read_fde(view, index + (uintptr_t)view_int(view, cursor.at + 8 * low + 4), fde);
}

static bool search_table(View *view, Range table, uintptr_t address, Fde *fde) {
  uintptr_t at = table.low;
  for (int i = 0; i < MAX_ENTRIES_WITHOUT_INDEX && at < table.high; i++) {
    if (read_fde(view, at, fde) && range_has(fde->function, address)) return true;
    uint32_t size = (uint32_t)view_int(view, at);
    if (size == 0) break;
    at += sizeof size + size;
  }
  return false;
}

static bool find_fde(View *view, const Module *module, uintptr_t address, Fde *fde) {
  bool is_found = module->unwind_index ? search_index(view, module->unwind_index, address, fde)
                                       : search_table(view, module->unwind_table, address, fde);
  return is_found && range_has(fde->function, address);
}

typedef enum { KEPT, SAVED, LOST, UNDEFINED } Fate;

/* What the instructions have said so far. */
typedef struct {
  uintptr_t cfa_expression;
  int32_t cfa_offset;
  uint8_t cfa_register;
  uint8_t fates[NATIVE_REGISTER_COUNT];
  int32_t offsets[NATIVE_REGISTER_COUNT];
} Row;

typedef struct {
  const Cie *cie;
  uintptr_t location; /* The row holds from here on. */
  Row row;
  Row first; /* As the CIE leaves it. */
  Row remembered[MAX_REMEMBERED];
  int remembered_count;
} Machine;

static void set_fate(Machine *machine, uint64_t number, Fate fate, uint64_t factored_offset) {
  if (number >= NATIVE_REGISTER_COUNT) return;
  machine->row.fates[number] = fate;
  machine->row.offsets[number] = (int32_t)(factored_offset * machine->cie->data_factor);
}

static void restore(Machine *machine, uint64_t number) {
  if (number >= NATIVE_REGISTER_COUNT) return;
  machine->row.fates[number] = machine->first.fates[number];
  machine->row.offsets[number] = machine->first.offsets[number];
}

/* Steps over an expression, and returns where it starts. */
static uintptr_t take_expression(Cursor *cursor) {
  uintptr_t start = cursor->at;
  uint64_t size = take_leb(cursor, false);
  cursor->at += size % MAX_ENTRY_BYTES;
  return start;
}

/* These are DW_CFA_*. The first three have an operand in their low 6 bits. */
enum {
  ADVANCE = 0x40,
  OFFSET = 0x80,
  RESTORE = 0xC0,
  NOP = 0x00,
  ADVANCE_1 = 0x02,
  ADVANCE_2,
  ADVANCE_4,
  OFFSET_EXTENDED,
  RESTORE_EXTENDED,
  SET_UNDEFINED,
  SAME_VALUE,
  IN_REGISTER,
  REMEMBER_STATE,
  RESTORE_STATE,
  DEFINE_CFA,
  DEFINE_CFA_REGISTER,
  DEFINE_CFA_OFFSET,
  DEFINE_CFA_EXPRESSION,
  EXPRESSION,
  OFFSET_SIGNED,
  VALUE_EXPRESSION = 0x16,
  TOGGLE_SIGNING = 0x2D,
  ARGUMENTS_SIZE,
};

/* Runs an instruction whose first operand is a register. Returns false if it is not one. */
static bool run_for_register(Machine *machine, Cursor *cursor, unsigned code) {
  uint64_t number = take_leb(cursor, false);
  if (code == OFFSET_EXTENDED || code == OFFSET_SIGNED) {
    set_fate(machine, number, SAVED, take_leb(cursor, code == OFFSET_SIGNED));
  } else if (code == RESTORE_EXTENDED) {
    restore(machine, number);
  } else if (code == SET_UNDEFINED || code == SAME_VALUE) {
    set_fate(machine, number, code == SAME_VALUE ? KEPT : UNDEFINED, 0);
  } else if (code == IN_REGISTER) {
    set_fate(machine, number, LOST, take_leb(cursor, false));
  } else if (code == EXPRESSION || code == VALUE_EXPRESSION) {
    set_fate(machine, number, LOST, take_expression(cursor));
  } else if (code == DEFINE_CFA || code == DEFINE_CFA_REGISTER) {
    machine->row.cfa_expression = 0;
    machine->row.cfa_register = (uint8_t)number;
    if (code == DEFINE_CFA) machine->row.cfa_offset = (int32_t)take_leb(cursor, false);
  } else {
    return false;
  }
  return true;
}

/* Returns false if the instruction is not known. */
static bool run_instruction(Machine *machine, Cursor *cursor) {
  unsigned code = (unsigned)take_unsigned(cursor, 1);
  unsigned operand = code & ~(unsigned)RESTORE;
  switch (code & RESTORE ? code & RESTORE : code) {
    case ADVANCE:
      machine->location += operand * machine->cie->code_factor;
      return true;
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4:
      machine->location +=
          take_unsigned(cursor, 1U << (code - ADVANCE_1)) * machine->cie->code_factor;
      return true;
    case OFFSET:
      set_fate(machine, operand, SAVED, take_leb(cursor, false));
      return true;
    case RESTORE:
      restore(machine, operand);
      return true;
    case REMEMBER_STATE:
      if (machine->remembered_count == MAX_REMEMBERED) return false;
      machine->remembered[machine->remembered_count++] = machine->row;
      return true;
    case RESTORE_STATE:
      if (machine->remembered_count == 0) return false;
      machine->row = machine->remembered[--machine->remembered_count];
      return true;
    case DEFINE_CFA_OFFSET:
      machine->row.cfa_offset = (int32_t)take_leb(cursor, false);
      return true;
    case DEFINE_CFA_EXPRESSION:
      machine->row.cfa_expression = take_expression(cursor);
      return true;
    case ARGUMENTS_SIZE:
      take_leb(cursor, false);
      return true;
    case NOP:
    case TOGGLE_SIGNING:
      return true;
    default:
      return run_for_register(machine, cursor, code);
  }
}

static bool run_up_to(Machine *machine, View *view, Range instructions, uintptr_t address) {
  Cursor cursor = {view, instructions.low};
  while (range_has(instructions, cursor.at) && machine->location <= address) {
    if (!run_instruction(machine, &cursor)) return false;
  }
  return true;
}

static UnwindRule make_rule(View *view, const Module *module, uintptr_t address) {
  UnwindRule rule = {.address = address};
  Fde fde = {0};
  if (!find_fde(view, module, address, &fde)) return rule;
  rule.function = fde.function;
  Machine machine = {.cie = &fde.cie, .location = fde.function.low};
  if (!run_up_to(&machine, view, fde.cie.instructions, address)) return rule;
  machine.first = machine.row;
  rule.is_usable = run_up_to(&machine, view, fde.instructions, address);
  const Row *row = &machine.row;
  rule.cfa_expression = row->cfa_expression;
  rule.cfa_offset = row->cfa_offset;
  rule.cfa_register = row->cfa_register;
  rule.is_outermost = row->fates[NATIVE_RETURN] == UNDEFINED;
  for (unsigned number = 0; number < NATIVE_REGISTER_COUNT; number++) {
    if (row->fates[number] != KEPT) rule.lost |= 1U << number;
    bool is_wanted = (NATIVE_PRESERVED >> number & 1) || number == NATIVE_RETURN;
    if (row->fates[number] != SAVED || !is_wanted) continue;
    rule.saved[rule.saved_count] = (uint8_t)number;
    rule.saved_offsets[rule.saved_count++] = row->offsets[number];
  }
  return rule;
}

static const UnwindRule *rule_for(Unwinder *unwinder, const Module *module, uintptr_t address) {
  Maps *maps = unwinder->maps;
  if (unwinder->version != maps->version) {
    for (size_t i = 0; i < UNWIND_CACHE_SIZE; i++) {
      if (unwinder->rules[i].address) unwinder->rules[i].address = 0;
    }
    unwinder->version = maps->version;
  }
  UnwindRule *rule = &unwinder->rules[(address * 0x9E3779B1U >> 12) % UNWIND_CACHE_SIZE];
  if (rule->address == address) return rule;
  view_continue(maps->view);
  *rule = make_rule(maps->view, module, address);
  return rule;
}

typedef struct {
  Unwinder *unwinder;
  const Module *module;
  Range function;
  ReferenceVisit *visit;
  void *data;
} Search;

static void visit_if_function(void *data, ReferenceKind kind, uintptr_t target) {
  const Search *search = data;
  if (!range_has(search->module->code, target) || range_has(search->function, target)) return;
  const UnwindRule *rule = rule_for(search->unwinder, search->module, target);
  if (rule->function.low == target) search->visit(search->data, kind, target);
}

void unwind_references(Unwinder *unwinder, uintptr_t function, ReferenceVisit *visit, void *data) {
  const Module *module = maps_known_module(unwinder->maps, function);
  if (!module) return;
  Search search = {unwinder, module, rule_for(unwinder, module, function)->function, visit, data};
  native_references(unwinder->maps->view, search.function, visit_if_function, &search);
}

/* Works out the two kinds of expression that compilers write for a CFA: that of a stub in the PLT,
 * and that of a function which aligns its stack. Returns 0 for others. */
static uintptr_t evaluate(View *code, View *view, uintptr_t expression,
                          const Registers *registers) {
  enum { DEREF = 0x06, AND = 0x1A, PLUS = 0x22, SHL = 0x24, GE = 0x2A, LIT = 0x30, BREG = 0x70 };
  uintptr_t values[MAX_EXPRESSION_BYTES + 2] = {0};
  uintptr_t *top = values + 1;
  Cursor cursor = {code, expression};
  uint64_t size = take_leb(&cursor, false);
  if (size > MAX_EXPRESSION_BYTES) return 0;
  for (Range bytes = {cursor.at, cursor.at + size}; range_has(bytes, cursor.at);) {
    unsigned operation = (unsigned)take_unsigned(&cursor, 1);
    if (operation >= LIT && operation < LIT + 32) {
      *++top = operation - LIT;
    } else if (operation >= BREG && operation < BREG + 32) {
      unsigned number = operation - BREG;
      uintptr_t base =
          number == NATIVE_RETURN ? registers->address : registers_get(registers, number);
      if (!base) return 0;
      *++top = base + take_leb(&cursor, true);
    } else if (operation == DEREF) {
      *top = view_word(view, *top);
    } else {
      if (top < values + 3) return 0;
      uintptr_t right = *top--;
      if (operation == AND) {
        *top &= right;
      } else if (operation == PLUS) {
        *top += right;
      } else if (operation == SHL) {
        *top <<= right % 64;
      } else if (operation == GE) {
        *top = *top >= right;
      } else {
        return 0;
      }
    }
  }
  return *top;
}

/* Changes a frame's registers into its caller's. Returns false if they cannot be known. */
static bool step(Unwinder *unwinder, View *view, const UnwindRule *rule, Registers *registers) {
  uintptr_t stack_pointer = registers_get(registers, NATIVE_STACK_POINTER);
  uintptr_t cfa = 0;
  if (rule->cfa_expression) {
    cfa = evaluate(unwinder->maps->view, view, rule->cfa_expression, registers);
  } else if (registers_know(registers, rule->cfa_register)) {
    cfa = registers->values[rule->cfa_register] + (uintptr_t)rule->cfa_offset;
  }
  if (!rule->is_usable || cfa < stack_pointer || cfa % sizeof(uintptr_t) != 0) return false;
  registers->known &= (NATIVE_PRESERVED | 1U << NATIVE_RETURN) & ~rule->lost;
  for (int i = 0; i < rule->saved_count; i++) {
    uintptr_t place = cfa + (uintptr_t)rule->saved_offsets[i];
    if (place % sizeof(uintptr_t) != 0) return false;
    registers_set(registers, rule->saved[i], view_word(view, place));
  }
  registers_set(registers, NATIVE_STACK_POINTER, cfa);
  registers->address = native_plain_address(registers_get(registers, NATIVE_RETURN));
  registers->known &= ~(1U << NATIVE_RETURN);
  return registers->address != 0;
}

void unwind(Unwinder *unwinder, View *view, Registers registers, bool is_call, NativeStack *stack) {
  stack->is_whole = false;
  for (; registers.address && stack->count < UNWIND_MAX_FRAMES; is_call = true) {
    /* A call may be its function's last instruction. */
    uintptr_t address = registers.address - is_call;
    uintptr_t stack_pointer = registers_get(&registers, NATIVE_STACK_POINTER);
    const Module *module = maps_module(unwinder->maps, address);
    if (!module) return;
    NativeFrame *frame = &stack->frames[stack->count++];
    *frame = (NativeFrame){registers, .stack = {stack_pointer, stack_pointer}, .module = module};
    const UnwindRule *rule = rule_for(unwinder, module, address);
    frame->function = rule->function;
    stack->is_whole = rule->is_outermost;
    if (stack->is_whole || !step(unwinder, view, rule, &registers)) return;
    frame->stack.high = registers.values[NATIVE_STACK_POINTER];
    if (stack->limit && frame->stack.high > stack->limit) return;
  }
}
