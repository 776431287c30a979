/* Reads the objects of LuaJIT, with GC64 and without. Its traces are not read. */
#include "agent/heap/objects.h"

#define SLOT_BYTES 8

/* With GC64, a value has its address in this many low bits. */
#define ADDRESS_BITS 47

/* A cdata with this bit in the byte before its type has its size in the 8 bytes before it. */
#define CDATA_HAS_SIZE 0x80

static bool is_wide(const Heap *heap) {
  return heap->vm->luajit->reference_size == 8;
}

static uintptr_t reference_at(const Heap *heap, uintptr_t address) {
  return is_wide(heap) ? word_at(address) : count_at(address);
}

static Object object_of(uint32_t type, uintptr_t address) {
  switch (type) {
    case LUAJIT_STRING:
      return object_at(address, OBJECT_STRING);
    case LUAJIT_UPVALUE:
      return object_at(address, OBJECT_VARIABLE);
    case LUAJIT_COROUTINE:
      return object_at(address, OBJECT_COROUTINE);
    case LUAJIT_PROTOTYPE:
      return object_at(address, OBJECT_CODE);
    case LUAJIT_FUNCTION:
      return object_at(address, OBJECT_FUNCTION);
    case LUAJIT_CDATA:
      return object_at(address, OBJECT_CDATA);
    case LUAJIT_TABLE:
      return object_at(address, OBJECT_TABLE);
    case LUAJIT_USERDATA:
      return object_at(address, OBJECT_USERDATA);
    default:
      return 0;
  }
}

/* Returns the object that a reference leads to. */
static Object referred_at(const Heap *heap, uintptr_t address) {
  uintptr_t object = reference_at(heap, address);
  return object ? object_of(byte_at(object + heap->vm->luajit->type), object) : 0;
}

/* Returns the type of a value, which is 0 for nil. */
static uint32_t type_at(const Heap *heap, uintptr_t slot) {
  return ~(uint32_t)((int64_t)word_at(slot) >> (is_wide(heap) ? ADDRESS_BITS : 32));
}

static Object value_at(const Heap *heap, uintptr_t slot) {
  uintptr_t address = reference_at(heap, slot) & (((uintptr_t)1 << ADDRESS_BITS) - 1);
  return object_of(type_at(heap, slot), address);
}

static uintptr_t global_of(const Heap *heap) {
  return reference_at(heap, (uintptr_t)heap->L + heap->vm->luajit->coroutine.global);
}

/* Strings */

static Text text(const Heap *heap, Object string) {
  const LuajitLayout *row = heap->vm->luajit;
  return (Text){chars_at(string + row->string.bytes), count_at(string + row->string.size)};
}

static size_t string_size(const Heap *heap, Object string) {
  size_t length = text(heap, string).size;
  /* The empty string is a part of global_State. */
  if (length == 0) return 0;
  return heap->vm->luajit->string.bytes +
         (heap->luajit.pads_strings ? (length + 4) / 4 * 4 : length + 1);
}

static size_t string_table_size(const Heap *heap) {
  int offset = heap->luajit.string_table_mask;
  offset = offset ? heap->vm->main_offset + offset : LUAJIT_2017_STRING_TABLE_MASK;
  return (count_at(global_of(heap) + offset) + 1) * heap->vm->luajit->reference_size;
}

/* Tables */

static size_t node_count(const Heap *heap, uintptr_t table) {
  size_t mask = count_at(table + heap->vm->luajit->table.node_mask);
  return mask ? mask + 1 : 0;
}

/* If the array has outgrown the table's own slots, their count has its high bit set. */
static size_t table_size(const Heap *heap, uintptr_t table) {
  uint8_t own_slots = byte_at(table + heap->luajit.table.own_slots);
  size_t slots = own_slots & 0x7F;
  if (own_slots == 0 || own_slots > 0x7F) slots += count_at(table + heap->luajit.table.array_count);
  return heap->luajit.table.size + slots * SLOT_BYTES +
         node_count(heap, table) * heap->vm->luajit->table.node_size;
}

static void each_entry(const Heap *heap, Object object, bool with_array, EntryVisitor *visit,
                       void *data) {
  const LuajitLayout *row = heap->vm->luajit;
  uintptr_t table = object_address(object);
  uintptr_t array = reference_at(heap, table + heap->luajit.table.array);
  size_t items = with_array ? count_at(table + heap->luajit.table.array_count) : 0;
  for (size_t place = 0; place < items; place++) {
    Object item = value_at(heap, array + place * SLOT_BYTES);
    if (item) visit(data, 0, item);
  }
  uintptr_t node = reference_at(heap, table + row->table.nodes);
  for (size_t left = node_count(heap, table); left > 0; left--, node += row->table.node_size) {
    /* The key of a nil may have been freed. */
    if (type_at(heap, node) != 0)
      visit(data, value_at(heap, node + row->table.key), value_at(heap, node));
  }
}

static Object metatable(const Heap *heap, Object object) {
  bool is_table = object_kind(object) == OBJECT_TABLE;
  int offset = is_table ? heap->luajit.table.metatable : heap->luajit.userdata.metatable;
  return object_at(reference_at(heap, object_address(object) + offset), OBJECT_TABLE);
}

/* Functions */

/* Returns 0 for a function that is not Lua's. */
static uintptr_t code_of(const Heap *heap, uintptr_t function) {
  const LuajitLayout *row = heap->vm->luajit;
  if (byte_at(function + row->function.builtin) != 0) return 0;
  return reference_at(heap, function + row->function.code) - row->prototype.size;
}

static size_t function_size(const Heap *heap, uintptr_t function) {
  const LuajitLayout *row = heap->vm->luajit;
  size_t upvalues = byte_at(function + row->function.upvalue_count);
  if (!code_of(heap, function)) return row->function.upvalue + upvalues * SLOT_BYTES;
  return heap->luajit.function.upvalues + upvalues * row->reference_size;
}

static void visit_function(const Heap *heap, uintptr_t function, LinkVisitor *visit, void *data) {
  const LuajitLayout *row = heap->vm->luajit;
  size_t count = byte_at(function + row->function.upvalue_count);
  uintptr_t code = code_of(heap, function);
  visit_link(visit, data, LINK_ENVIRONMENT,
             referred_at(heap, function + heap->luajit.function.environment));
  if (!code) {
    for (size_t i = 0; i < count; i++) {
      visit_link(visit, data, LINK_UPVALUE,
                 value_at(heap, function + row->function.upvalue + i * SLOT_BYTES));
    }
    return;
  }
  visit_link(visit, data, LINK_CODE, object_at(code, OBJECT_CODE));
  /* The names follow one another, each with its NUL. */
  const char *name = chars_at(reference_at(heap, code + heap->luajit.prototype.upvalue_names));
  for (size_t i = 0; i < count; i++) {
    uintptr_t cell =
        reference_at(heap, function + heap->luajit.function.upvalues + i * row->reference_size);
    visit(data,
          &(Link){.kind = LINK_UPVALUE, .target = object_at(cell, OBJECT_VARIABLE), .name = name});
    if (name) name += strlen(name) + 1;
  }
}

static bool definition(const Heap *heap, Object function, Definition *found) {
  const LuajitLayout *row = heap->vm->luajit;
  uintptr_t code = code_of(heap, object_address(function));
  if (!code) return false;
  found->chunk = object_at(reference_at(heap, code + row->prototype.chunk), OBJECT_STRING);
  found->line = (int)count_at(code + row->prototype.line);
  return true;
}

static bool is_open(const Heap *heap, Object variable) {
  uintptr_t cell = object_address(variable);
  return reference_at(heap, cell + heap->luajit.upvalue.value) - cell >=
         (size_t)heap->luajit.upvalue.size;
}

/* The constants that are objects come before the address of the numbers. */
static void visit_code(const Heap *heap, uintptr_t code, LinkVisitor *visit, void *data) {
  const LuajitLayout *row = heap->vm->luajit;
  visit_link(visit, data, LINK_CODE, referred_at(heap, code + row->prototype.chunk));
  uintptr_t numbers = reference_at(heap, code + row->prototype.constants);
  for (size_t i = 1; i <= count_at(code + row->prototype.object_count); i++) {
    visit_link(visit, data, LINK_CODE, referred_at(heap, numbers - i * row->reference_size));
  }
  for (size_t i = 0; i < count_at(code + row->prototype.code_count); i++) {
    uintptr_t instruction = code + row->prototype.size + i * sizeof(uint32_t);
    if (byte_at(instruction) != LUAJIT_GET_FIELD && byte_at(instruction) != LUAJIT_SET_FIELD)
      continue;
    size_t place = byte_at(instruction + 2) + 1;
    visit_link(visit, data, LINK_NAME, referred_at(heap, numbers - place * row->reference_size));
  }
}

/* The FFI */

/* A C type has its `info` and then its size. An attribute has the id of its type in the low 16
 * bits. */
static size_t cdata_size(const Heap *heap, uintptr_t cdata) {
  int type = heap->vm->luajit->type;
  if (byte_at(cdata + type - 1) & CDATA_HAS_SIZE)
    return number_at(cdata - 6, 2) + count_at(cdata - 4);
  uintptr_t types =
      word_at(reference_at(heap, global_of(heap) + heap->vm->running_offset + heap->luajit.ctypes));
  uintptr_t ctype = types + number_at(cdata + type + 1, 2) * heap->luajit.ctype_size;
  while (count_at(ctype) >> 28 == LUAJIT_ATTRIBUTE_CTYPE) {
    ctype = types + number_at(ctype, 2) * heap->luajit.ctype_size;
  }
  bool has_size = count_at(ctype) >> 28 <= LUAJIT_LAST_SIZED_CTYPE;
  return heap->luajit.cdata_size + (has_size ? count_at(ctype + 4) : sizeof(void *));
}

/* Coroutines */

/* Without GC64, a call's function shares a slot with the link to its caller. That is the address of
 * an instruction whose second byte has the distance, or else the distance with a type in its low
 * bits. */
static void visit_narrow_calls(const Heap *heap, uintptr_t coroutine, LinkVisitor *visit,
                               void *data) {
  const LuajitLayout *row = heap->vm->luajit;
  uintptr_t stack = reference_at(heap, coroutine + row->coroutine.stack);
  uintptr_t frame = word_at(coroutine + row->coroutine.base) - SLOT_BYTES;
  while (frame > stack) {
    visit_link(visit, data, LINK_STACK, referred_at(heap, frame));
    size_t link = count_at(frame + 4);
    frame -= link % 4 == 0 ? (1 + (size_t)byte_at(link - 3)) * SLOT_BYTES
                           : link / SLOT_BYTES * SLOT_BYTES;
  }
}

static void visit_coroutine(const Heap *heap, uintptr_t coroutine, LinkVisitor *visit, void *data) {
  const LuajitLayout *row = heap->vm->luajit;
  visit_link(visit, data, LINK_ENVIRONMENT,
             referred_at(heap, coroutine + heap->luajit.coroutine.environment));
  uintptr_t top = word_at(coroutine + row->coroutine.top);
  /* The first slots stand for the host. */
  uintptr_t first = reference_at(heap, coroutine + row->coroutine.stack) +
                    (is_wide(heap) ? 2 * SLOT_BYTES : SLOT_BYTES);
  for (uintptr_t slot = first; slot < top; slot += SLOT_BYTES) {
    visit_link(visit, data, LINK_STACK, value_at(heap, slot));
  }
  if (!is_wide(heap)) visit_narrow_calls(heap, coroutine, visit, data);
}

static Object top(const Heap *heap, lua_State *coroutine) {
  return value_at(heap,
                  word_at((uintptr_t)coroutine + heap->vm->luajit->coroutine.top) - SLOT_BYTES);
}

static bool has_room(const Heap *heap, lua_State *coroutine) {
  const LuajitLayout *row = heap->vm->luajit;
  uintptr_t address = (uintptr_t)coroutine;
  return word_at(address + row->coroutine.top) + SLOT_BYTES <
         reference_at(heap, address + row->coroutine.stack_end);
}

static Object main_coroutine(const Heap *heap) {
  return referred_at(heap, global_of(heap) + heap->vm->main_offset);
}

/* Any object */

static size_t size(const Heap *heap, Object object) {
  const LuajitHeapLayout *layout = &heap->luajit;
  uintptr_t address = object_address(object);
  switch (object_kind(object)) {
    case OBJECT_STRING:
      return string_size(heap, object);
    case OBJECT_TABLE:
      return table_size(heap, address);
    case OBJECT_FUNCTION:
      return function_size(heap, address);
    case OBJECT_USERDATA:
      return layout->userdata.size + count_at(address + layout->userdata.length);
    case OBJECT_COROUTINE:
      return layout->coroutine.size + count_at(address + layout->coroutine.slot_count) * SLOT_BYTES;
    case OBJECT_CODE:
      return count_at(address + layout->prototype.bytes);
    case OBJECT_CDATA:
      return cdata_size(heap, address);
    default:
      return layout->upvalue.size;
  }
}

static void visit_userdata(const Heap *heap, uintptr_t userdata, LinkVisitor *visit, void *data) {
  visit_link(visit, data, LINK_ENVIRONMENT,
             referred_at(heap, userdata + heap->luajit.userdata.environment));
}

static void visit_variable(const Heap *heap, uintptr_t variable, LinkVisitor *visit, void *data) {
  visit_link(visit, data, LINK_VALUE,
             value_at(heap, reference_at(heap, variable + heap->luajit.upvalue.value)));
}

const HeapReader LUAJIT_HEAP_READER = {
    .size = size,
    .text = text,
    .metatable = metatable,
    .each_entry = each_entry,
    .each_link =
        {
            [OBJECT_FUNCTION] = visit_function,
            [OBJECT_USERDATA] = visit_userdata,
            [OBJECT_COROUTINE] = visit_coroutine,
            [OBJECT_CODE] = visit_code,
            [OBJECT_VARIABLE] = visit_variable,
        },
    .definition = definition,
    .is_open = is_open,
    .top = top,
    .has_room = has_room,
    .main = main_coroutine,
    .string_table_size = string_table_size,
};
