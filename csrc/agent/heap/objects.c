/* Applies the rules of weak tables, and asks Lua's API for the names of locals. */
#include "agent/heap/objects.h"

/* Finding a call takes as long as its depth. The locals of deeper ones count as slots of a stack.
 */
#define MAX_NAMED_CALLS 1000

Object heap_pop(const Heap *heap) {
  Object object = heap->reader->top(heap, heap->L);
  lua_pop(heap->L, 1);
  return object;
}

static int userdata_header_size(const Heap *heap, int user_values) {
  uintptr_t memory = (uintptr_t)lua_newuserdatauv(heap->L, 0, user_values);
  return (int)(memory - object_address(heap_pop(heap)));
}

void heap_open(Heap *heap, lua_State *L, const Vm *vm) {
  static const char *const NAMES[KEYS] = {"__mode", "__name", "__type", "__index"};
  *heap = (Heap){.L = L, .vm = vm, .reader = &PUC_HEAP_READER};
  luaL_checkstack(L, KEYS + LUA_MINSTACK, NULL);
  if (vm_is_luajit(vm)) {
    heap->reader = &LUAJIT_HEAP_READER;
    heap->luajit = luajit_heap_layout(vm->luajit);
  } else {
    heap->puc = puc_heap_layout(vm->puc, LUA_VERSION_NUM);
    lua_newtable(L);
    heap->no_nodes = word_at(object_address(heap_pop(heap)) + vm->puc->table.nodes);
    if (LUA_VERSION_NUM >= 504) {
      heap->puc.userdata.size = userdata_header_size(heap, 0);
      heap->puc.userdata.value = userdata_header_size(heap, 1) - PUC_VALUE_BYTES;
    }
  }
  for (MetatableKey key = 0; key < KEYS; key++) {
    lua_pushstring(L, NAMES[key]);
    heap->keys[key] = heap->reader->top(heap, L);
  }
}

typedef struct {
  Object key;
  Object value;
} Entry;

static void match_entry(void *data, Object key, Object value) {
  Entry *wanted = data;
  if (key == wanted->key) wanted->value = value;
}

Object heap_field(const Heap *heap, Object table, Object key) {
  Entry wanted = {.key = key};
  heap->reader->each_entry(heap, table, false, match_entry, &wanted);
  return wanted.value;
}

static bool is_string(Object object) {
  return object && object_kind(object) == OBJECT_STRING;
}

static void read_mode(Heap *heap, Object metatable) {
  if (metatable == heap->last_metatable) return;
  Object mode = heap_field(heap, metatable, heap->keys[KEY_MODE]);
  const char *letters = is_string(mode) ? heap->reader->text(heap, mode).bytes : "";
  heap->last_metatable = metatable;
  heap->has_weak_keys = strchr(letters, 'k') != NULL;
  heap->has_weak_values = strchr(letters, 'v') != NULL;
}

typedef struct {
  bool has_weak_keys;
  bool has_weak_values;
  LinkVisitor *visit;
  void *data;
} TableVisit;

/* A string is never weak. Lua 5.1 and LuaJIT have no ephemerons, so there the table holds the value
 * of a weak key. */
static void visit_entry(void *data, Object key, Object value) {
  const TableVisit *table = data;
  bool is_key_weak = table->has_weak_keys && key && !is_string(key);
  if (!is_key_weak) visit_link(table->visit, table->data, LINK_KEY, key);
  if (!value || (table->has_weak_values && !is_string(value))) return;
  Link link = {.kind = is_string(key) ? LINK_FIELD : LINK_ITEM, .target = value, .key = key};
  if (is_key_weak && LUA_VERSION_NUM > 501) link.kind = LINK_EPHEMERON;
  table->visit(table->data, &link);
}

static Object pop_from(const Heap *heap, lua_State *coroutine) {
  Object object = heap->reader->top(heap, coroutine);
  lua_pop(coroutine, 1);
  return object;
}

static void visit_locals(const Heap *heap, Object object, LinkVisitor *visit, void *data) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  lua_State *coroutine = (lua_State *)object_address(object);
  if (!heap->reader->has_room(heap, coroutine)) return;
  lua_Debug call;
  for (int level = 0; level < MAX_NAMED_CALLS && lua_getstack(coroutine, level, &call); level++) {
    lua_getinfo(coroutine, "f", &call);
    Link link = {.kind = LINK_LOCAL, .function = pop_from(heap, coroutine)};
    Definition unused;
    if (!link.function || !heap->reader->definition(heap, link.function, &unused)) continue;
    for (int place = 1; (link.name = lua_getlocal(coroutine, &call, place)); place++) {
      link.target = pop_from(heap, coroutine);
      /* Lua's own names, such as "(temporary)", start with a parenthesis. */
      if (link.target && link.name[0] != '(') visit(data, &link);
    }
  }
}

void heap_each_link(Heap *heap, Object object, LinkVisitor *visit, void *data) {
  const HeapReader *reader = heap->reader;
  ObjectKind kind = object_kind(object);
  bool has_own_metatable = kind == OBJECT_TABLE || kind == OBJECT_USERDATA;
  Object metatable = has_own_metatable ? reader->metatable(heap, object) : 0;
  visit_link(visit, data, LINK_METATABLE, metatable);
  if (kind == OBJECT_TABLE) {
    if (metatable) read_mode(heap, metatable);
    TableVisit table = {metatable && heap->has_weak_keys, metatable && heap->has_weak_values, visit,
                        data};
    reader->each_entry(heap, object, true, visit_entry, &table);
  } else if (reader->each_link[kind]) {
    if (kind == OBJECT_COROUTINE) visit_locals(heap, object, visit, data);
    reader->each_link[kind](heap, object_address(object), visit, data);
  }
}
