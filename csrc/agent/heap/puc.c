/* Reads the objects of PUC Lua, in the version that the agent is built for. */
#include "agent/heap/objects.h"
#include "agent/vm/state.h"

enum { TYPE_BITS = 0x0F, PUC_USERDATA = 7, POINTER_BYTES = sizeof(void *) };

/* Where a userdata has the tag of its user value (5.3), or the number of its user values. */
#define USER_VALUES 10

/* In 5.4, this bit of a table's flags says that its array is larger than its count says. */
enum { TABLE_FLAGS = 10, ARRAY_IS_LARGER = 0x80 };

/* In 5.5, the values of an array come before its address. After it come a hint and then the tags. A
 * table with at least this many nodes has a pointer before them. */
enum { ARRAY_HINT_BYTES = 4, NODES_WITH_POINTER = 8 };

/* In 5.5, a long string has one of these in place of a short one's size. A fixed one does not own
 * its bytes. An external one does, but Lua does not count them. */
enum { LONG_STRING_WITH_BYTES = -1, LONG_STRING_FIXED = -2, LONG_STRING_EXTERNAL = -3 };
enum { LONG_STRING_BYTES = 32, EXTERNAL_STRING_BYTES = 48 };

static Object object_of(uint8_t tag, uintptr_t address) {
  if (LUA_VERSION_NUM > 501 && !(tag & PUC_COLLECTABLE)) return 0;
  switch (tag & TYPE_BITS) {
    case PUC_SHORT_STRING:
      return object_at(address, OBJECT_STRING);
    case PUC_TABLE:
      return object_at(address, OBJECT_TABLE);
    case PUC_CLOSURE:
      return object_at(address, OBJECT_FUNCTION);
    case PUC_USERDATA:
      return object_at(address, OBJECT_USERDATA);
    case PUC_COROUTINE:
      return object_at(address, OBJECT_COROUTINE);
    default:
      return 0;
  }
}

static Object value_at(uintptr_t slot) {
  return object_of(byte_at(slot + PUC_TAG), word_at(slot));
}

static Object pointer_at(uintptr_t address, ObjectKind kind) {
  return object_at(word_at(address), kind);
}

/* Strings */

static bool is_short(const Heap *heap, uintptr_t string) {
  return heap->vm->puc->string.short_size && byte_at(string + PUC_TAG) == PUC_SHORT_STRING;
}

static Text text(const Heap *heap, Object object) {
  const PucLayout *row = heap->vm->puc;
  uintptr_t string = object_address(object);
  uintptr_t bytes = string + row->string.bytes;
  if (is_short(heap, string))
    return (Text){chars_at(bytes), byte_at(string + row->string.short_size)};
  if (row->string.long_is_elsewhere) bytes = word_at(bytes);
  return (Text){chars_at(bytes), word_at(string + row->string.size)};
}

static size_t string_size(const Heap *heap, Object string) {
  const PucLayout *row = heap->vm->puc;
  size_t bytes = text(heap, string).size + 1;
  if (!row->string.long_is_elsewhere || is_short(heap, string)) return row->string.bytes + bytes;
  int8_t form = (int8_t)byte_at(string + row->string.short_size);
  if (form == LONG_STRING_WITH_BYTES) return LONG_STRING_BYTES + bytes;
  return form == LONG_STRING_FIXED ? LONG_STRING_BYTES : EXTERNAL_STRING_BYTES + bytes;
}

static size_t uncounted_size(const Heap *heap, Object object) {
  const PucLayout *row = heap->vm->puc;
  bool is_long = object_kind(object) == OBJECT_STRING && row->string.long_is_elsewhere &&
                 !is_short(heap, object);
  return is_long && (int8_t)byte_at(object + row->string.short_size) == LONG_STRING_EXTERNAL
             ? text(heap, object).size + 1
             : 0;
}

static size_t string_table_size(const Heap *heap) {
  uintptr_t global = word_at((uintptr_t)heap->L + heap->vm->puc->coroutine.global);
  return count_at(global + heap->puc.string_table_count) * POINTER_BYTES;
}

/* Tables */

static size_t array_count(const Heap *heap, uintptr_t table) {
  size_t count = count_at(table + heap->puc.table.array_count);
  if (LUA_VERSION_NUM != 504 || !(byte_at(table + TABLE_FLAGS) & ARRAY_IS_LARGER)) return count;
  /* The real count is then a power of 2. */
  return count <= 1 ? count : (size_t)1 << (64 - __builtin_clzl(count - 1));
}

static size_t node_count(const Heap *heap, uintptr_t table) {
  const PucLayout *row = heap->vm->puc;
  if (word_at(table + row->table.nodes) == heap->no_nodes) return 0;
  return (size_t)1 << byte_at(table + row->table.log_node_count);
}

static size_t table_size(const Heap *heap, uintptr_t table) {
  size_t items = array_count(heap, table);
  size_t nodes = node_count(heap, table);
  size_t size = heap->puc.table.size + nodes * heap->vm->puc->table.node_size;
  if (LUA_VERSION_NUM < 505) return size + items * PUC_VALUE_BYTES;
  if (items > 0) size += ARRAY_HINT_BYTES + items * (POINTER_BYTES + 1);
  return size + (nodes >= NODES_WITH_POINTER ? POINTER_BYTES : 0);
}

static Object item_at(uintptr_t array, size_t place) {
  if (LUA_VERSION_NUM < 505) return value_at(array + place * PUC_VALUE_BYTES);
  uint8_t tag = byte_at(array + ARRAY_HINT_BYTES + place);
  return object_of(tag, word_at(array - (place + 1) * POINTER_BYTES));
}

static void each_entry(const Heap *heap, Object object, bool with_array, EntryVisitor *visit,
                       void *data) {
  const PucLayout *row = heap->vm->puc;
  uintptr_t table = object_address(object);
  uintptr_t array = word_at(table + heap->puc.table.array);
  size_t items = with_array ? array_count(heap, table) : 0;
  for (size_t place = 0; place < items; place++) {
    Object item = item_at(array, place);
    if (item) visit(data, 0, item);
  }
  uintptr_t node = word_at(table + row->table.nodes);
  for (size_t left = node_count(heap, table); left > 0; left--, node += row->table.node_size) {
    /* The key of a nil may have been freed. */
    if ((byte_at(node + PUC_TAG) & TYPE_BITS) == LUA_TNIL) continue;
    Object key = object_of(byte_at(node + row->table.key_tag), word_at(node + row->table.key));
    visit(data, key, value_at(node));
  }
}

static Object metatable(const Heap *heap, Object object) {
  bool is_table = object_kind(object) == OBJECT_TABLE;
  int offset = is_table ? heap->puc.table.metatable : heap->puc.userdata.metatable;
  return pointer_at(object_address(object) + offset, OBJECT_TABLE);
}

/* Functions */

static bool is_c(const Heap *heap, uintptr_t closure) {
  int flag = heap->vm->puc->closure.is_c;
  return flag ? byte_at(closure + flag) : byte_at(closure + PUC_TAG) == PUC_C_CLOSURE;
}

static size_t function_size(const Heap *heap, uintptr_t closure) {
  size_t upvalues = byte_at(closure + heap->puc.closure.upvalue_count);
  size_t upvalue_size = is_c(heap, closure) ? PUC_VALUE_BYTES : POINTER_BYTES;
  return heap->vm->puc->closure.upvalue + upvalues * upvalue_size;
}

static const char *upvalue_name(const Heap *heap, uintptr_t code, size_t place) {
  const PucLayout *row = heap->vm->puc;
  if (!code || place >= count_at(code + row->prototype.upvalue_count)) return NULL;
  uintptr_t upvalues = word_at(code + row->prototype.upvalues);
  Object name = pointer_at(upvalues + place * row->prototype.upvalue_size, OBJECT_STRING);
  return name ? text(heap, name).bytes : NULL;
}

static void visit_function(const Heap *heap, uintptr_t closure, LinkVisitor *visit, void *data) {
  uintptr_t upvalues = closure + heap->vm->puc->closure.upvalue;
  size_t count = byte_at(closure + heap->puc.closure.upvalue_count);
  int environment = heap->puc.closure.environment;
  if (environment)
    visit_link(visit, data, LINK_ENVIRONMENT, pointer_at(closure + environment, OBJECT_TABLE));
  if (is_c(heap, closure)) {
    for (size_t i = 0; i < count; i++) {
      visit_link(visit, data, LINK_UPVALUE, value_at(upvalues + i * PUC_VALUE_BYTES));
    }
    return;
  }
  uintptr_t code = word_at(closure + heap->vm->puc->closure.body);
  visit_link(visit, data, LINK_CODE, object_at(code, OBJECT_CODE));
  for (size_t i = 0; i < count; i++) {
    Link link = {.kind = LINK_UPVALUE, .name = upvalue_name(heap, code, i)};
    link.target = pointer_at(upvalues + i * POINTER_BYTES, OBJECT_VARIABLE);
    if (link.target) visit(data, &link);
  }
}

static bool definition(const Heap *heap, Object function, Definition *found) {
  const PucLayout *row = heap->vm->puc;
  if (is_c(heap, object_address(function))) return false;
  uintptr_t code = word_at(object_address(function) + row->closure.body);
  if (!code) return false; /* It is still being compiled. */
  found->chunk = pointer_at(code + row->prototype.chunk, OBJECT_STRING);
  found->line = (int)count_at(code + row->prototype.line);
  return true;
}

static bool is_open(const Heap *heap, Object variable) {
  uintptr_t cell = object_address(variable);
  return word_at(cell + heap->puc.upvalue.value) - cell >= (size_t)heap->puc.upvalue.size;
}

static size_t code_size(const Heap *heap, uintptr_t code) {
  const PucLayout *row = heap->vm->puc;
  bool has_steps = row->prototype.absolute_lines != 0;
  size_t line_bytes = count_at(code + row->prototype.line_count) * (has_steps ? 1 : sizeof(int));
  if (has_steps)
    line_bytes += count_at(code + row->prototype.absolute_line_count) * 2 * sizeof(int);
  return heap->puc.prototype.size + line_bytes +
         count_at(code + row->prototype.code_count) * PUC_INSTRUCTION_BYTES +
         count_at(code + row->prototype.constant_count) * PUC_VALUE_BYTES +
         count_at(code + row->prototype.child_count) * POINTER_BYTES +
         count_at(code + row->prototype.upvalue_count) * row->prototype.upvalue_size +
         count_at(code + heap->puc.prototype.local_count) * heap->puc.prototype.local_size;
}

static void visit_names(const Heap *heap, uintptr_t code, LinkVisitor *visit, void *data) {
  const PucLayout *row = heap->vm->puc;
  const PucFieldAccess *accesses = puc_field_accesses(LUA_VERSION_NUM);
  uintptr_t instructions = word_at(code + row->prototype.code);
  uintptr_t constants = word_at(code + row->prototype.constants);
  for (size_t i = 0; i < count_at(code + row->prototype.code_count); i++) {
    size_t instruction = count_at(instructions + i * PUC_INSTRUCTION_BYTES);
    for (const PucFieldAccess *access = accesses; access < accesses + PUC_FIELD_ACCESSES;
         access++) {
      size_t place = instruction >> access->shift & 0xFF;
      bool is_access = (instruction & row->code.operation_mask) == access->operation &&
                       (instruction & access->flag) == access->flag;
      /* A function that is being compiled has no instructions yet at the end of its array. */
      if (!is_access || place >= count_at(code + row->prototype.constant_count)) continue;
      visit_link(visit, data, LINK_NAME, value_at(constants + place * PUC_VALUE_BYTES));
      break;
    }
  }
}

static void visit_code(const Heap *heap, uintptr_t code, LinkVisitor *visit, void *data) {
  const PucLayout *row = heap->vm->puc;
  visit_link(visit, data, LINK_CODE, pointer_at(code + row->prototype.chunk, OBJECT_STRING));
  uintptr_t constants = word_at(code + row->prototype.constants);
  for (size_t i = 0; i < count_at(code + row->prototype.constant_count); i++) {
    visit_link(visit, data, LINK_CODE, value_at(constants + i * PUC_VALUE_BYTES));
  }
  visit_names(heap, code, visit, data);
  /* Each item of these lists starts with a pointer. */
  const struct {
    int items, count, item_size;
    ObjectKind kind;
  } lists[] = {
      {row->prototype.children, row->prototype.child_count, POINTER_BYTES, OBJECT_CODE},
      {row->prototype.upvalues, row->prototype.upvalue_count, row->prototype.upvalue_size,
       OBJECT_STRING},
      {heap->puc.prototype.locals, heap->puc.prototype.local_count, heap->puc.prototype.local_size,
       OBJECT_STRING},
  };
  for (size_t list = 0; list < sizeof lists / sizeof *lists; list++) {
    uintptr_t items = word_at(code + lists[list].items);
    for (size_t i = 0; i < count_at(code + lists[list].count); i++) {
      visit_link(visit, data, LINK_CODE,
                 pointer_at(items + i * lists[list].item_size, lists[list].kind));
    }
  }
}

/* Userdata */

static size_t user_value_count(uintptr_t userdata) {
  return LUA_VERSION_NUM >= 504 ? number_at(userdata + USER_VALUES, 2) : 0;
}

static size_t userdata_size(const Heap *heap, uintptr_t userdata) {
  size_t values = user_value_count(userdata);
  size_t header = values ? heap->puc.userdata.value + values * PUC_VALUE_BYTES
                         : (size_t)heap->puc.userdata.size;
  return header + word_at(userdata + heap->puc.userdata.length);
}

static void visit_userdata(const Heap *heap, uintptr_t userdata, LinkVisitor *visit, void *data) {
  uintptr_t first = userdata + heap->puc.userdata.value;
  if (LUA_VERSION_NUM == 501) {
    visit_link(visit, data, LINK_ENVIRONMENT, pointer_at(first, OBJECT_TABLE));
  } else if (LUA_VERSION_NUM == 502) {
    visit_link(visit, data, LINK_USER_VALUE, pointer_at(first, OBJECT_TABLE));
  } else if (LUA_VERSION_NUM == 503) {
    visit_link(visit, data, LINK_USER_VALUE,
               object_of(byte_at(userdata + USER_VALUES), word_at(first)));
  }
  for (size_t i = 0; i < user_value_count(userdata); i++) {
    visit_link(visit, data, LINK_USER_VALUE, value_at(first + i * PUC_VALUE_BYTES));
  }
}

/* Coroutines */

static size_t call_count(const Heap *heap, uintptr_t coroutine) {
  const PucLayout *row = heap->vm->puc;
  if (heap->puc.coroutine.call_count) return count_at(coroutine + heap->puc.coroutine.call_count);
  size_t count = 0;
  uintptr_t call = coroutine + row->coroutine.base_call;
  while ((call = word_at(call + row->call.callee))) count++;
  return count;
}

static size_t coroutine_size(const Heap *heap, uintptr_t coroutine) {
  const PucLayout *row = heap->vm->puc;
  size_t stack =
      word_at(coroutine + row->coroutine.stack_end) - word_at(coroutine + row->coroutine.stack);
  /* The end of a stack of 5.1 is its last slot. From 5.3, a pointer for the host comes before a
   * coroutine. */
  size_t spare_slots = PUC_SPARE_SLOTS + (LUA_VERSION_NUM == 501);
  size_t extra_space = LUA_VERSION_NUM >= 503 ? POINTER_BYTES : 0;
  return heap->puc.coroutine.size + extra_space + stack + spare_slots * PUC_VALUE_BYTES +
         call_count(heap, coroutine) * heap->puc.coroutine.call_size;
}

static void visit_coroutine(const Heap *heap, uintptr_t coroutine, LinkVisitor *visit, void *data) {
  const PucLayout *row = heap->vm->puc;
  int environment = heap->puc.coroutine.environment;
  if (environment) visit_link(visit, data, LINK_ENVIRONMENT, value_at(coroutine + environment));
  uintptr_t top = word_at(coroutine + row->coroutine.top);
  for (uintptr_t slot = word_at(coroutine + row->coroutine.stack); slot < top;
       slot += PUC_VALUE_BYTES) {
    visit_link(visit, data, LINK_STACK, value_at(slot));
  }
}

static Object top(const Heap *heap, lua_State *coroutine) {
  return value_at(word_at((uintptr_t)coroutine + heap->vm->puc->coroutine.top) - PUC_VALUE_BYTES);
}

/* The debug functions of PUC Lua push into the spare slots. */
static bool has_room(const Heap *heap, lua_State *coroutine) {
  const PucLayout *row = heap->vm->puc;
  uintptr_t address = (uintptr_t)coroutine;
  return word_at(address + row->coroutine.top) <= word_at(address + row->coroutine.stack_end);
}

static Object main_coroutine(const Heap *heap) {
  return object_at((uintptr_t)state_main(heap->L), OBJECT_COROUTINE);
}

/* Any object */

static size_t size(const Heap *heap, Object object) {
  uintptr_t address = object_address(object);
  switch (object_kind(object)) {
    case OBJECT_STRING:
      return string_size(heap, object);
    case OBJECT_TABLE:
      return table_size(heap, address);
    case OBJECT_FUNCTION:
      return function_size(heap, address);
    case OBJECT_USERDATA:
      return userdata_size(heap, address);
    case OBJECT_COROUTINE:
      return coroutine_size(heap, address);
    case OBJECT_CODE:
      return code_size(heap, address);
    default:
      return heap->puc.upvalue.size;
  }
}

static void visit_variable(const Heap *heap, uintptr_t variable, LinkVisitor *visit, void *data) {
  visit_link(visit, data, LINK_VALUE, value_at(word_at(variable + heap->puc.upvalue.value)));
}

const HeapReader PUC_HEAP_READER = {
    .size = size,
    .uncounted_size = uncounted_size,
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
