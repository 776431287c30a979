/* Reads the objects of this process's Lua: their sizes, and the links from one to another. A link
 * is a reference that keeps its target alive. The state must not run or collect meanwhile.
 *
 * puc.c and luajit.c know the structures. objects.c adds the rules that both share. */
#ifndef LUAPERF_AGENT_HEAP_OBJECTS_H
#define LUAPERF_AGENT_HEAP_OBJECTS_H

#include <string.h>

#include "agent/bind.h"
#include "base/text.h"
#include "stack/heap_layouts.h"
#include "stack/vm.h"

/* lua/luaperf/profile/heap_paths.lua has these two lists in the same order. */
typedef enum {
  OBJECT_STRING,
  OBJECT_TABLE,
  OBJECT_FUNCTION,
  OBJECT_USERDATA,
  OBJECT_COROUTINE,
  OBJECT_CODE,     /* A function's prototype. */
  OBJECT_VARIABLE, /* The cell of an upvalue, which closures can share. */
  OBJECT_CDATA,
  OBJECT_KINDS,
} ObjectKind;

typedef enum {
  LINK_ROOT,
  LINK_FIELD, /* The value of a key that is a string. */
  LINK_ITEM,  /* The value of any other key. */
  LINK_KEY,
  LINK_EPHEMERON, /* The value of a weak key. It is the key that holds it. */
  LINK_METATABLE,
  LINK_ENVIRONMENT,
  LINK_USER_VALUE,
  LINK_UPVALUE,
  LINK_VALUE, /* What a variable holds. */
  LINK_LOCAL,
  LINK_STACK, /* Any slot of a stack. A local has such a link too. */
  LINK_CODE,  /* A function's prototype, or what that holds. */
  LINK_NAME,  /* A constant that the code uses as the name of a field. It has a LINK_CODE too. */
  LINK_OWN,   /* What only luaperf holds. */
} LinkKind;

/* An object's address, with its kind in three bits that no address has. It is 0 for any other
 * value. */
typedef uint64_t Object;

#define OBJECT_KIND_SHIFT 53

static inline Object object_at(uintptr_t address, ObjectKind kind) {
  return address ? address | (Object)kind << OBJECT_KIND_SHIFT : 0;
}

static inline ObjectKind object_kind(Object object) {
  return (ObjectKind)(object >> OBJECT_KIND_SHIFT & 7);
}

static inline uintptr_t object_address(Object object) {
  return object & ~((Object)7 << OBJECT_KIND_SHIFT);
}

/* Returns an unsigned number of up to 8 bytes. */
GUARDED static inline uint64_t number_at(uintptr_t address, size_t size) {
  uint64_t number = 0;
  __builtin_memcpy(&number, (const void *)address, size); /* NOLINT(performance-no-int-to-ptr) */
  return number;
}

static inline uint8_t byte_at(uintptr_t address) {
  return (uint8_t)number_at(address, 1);
}

static inline size_t count_at(uintptr_t address) {
  return number_at(address, 4);
}

static inline uintptr_t word_at(uintptr_t address) {
  return number_at(address, sizeof(uintptr_t));
}

static inline const char *chars_at(uintptr_t address) {
  return (const char *)address; /* NOLINT(performance-no-int-to-ptr) */
}

typedef struct {
  LinkKind kind;
  Object target;
  Object key;       /* That of a field or of an ephemeron. */
  const char *name; /* That of an upvalue or a local, if the code has names. */
  Object function;  /* The function of a local. */
} Link;

typedef void LinkVisitor(void *data, const Link *link);
typedef void EntryVisitor(void *data, Object key, Object value);

static inline void visit_link(LinkVisitor *visit, void *data, LinkKind kind, Object target) {
  if (target) visit(data, &(Link){.kind = kind, .target = target});
}

/* Where a Lua function is defined. The chunk is 0 in stripped code. */
typedef struct {
  Object chunk;
  int line;
} Definition;

typedef struct Heap Heap;

typedef struct {
  size_t (*size)(const Heap *heap, Object object);

  /* Unless it is NULL, this returns the part of that size which Lua leaves out of its own count. */
  size_t (*uncounted_size)(const Heap *heap, Object object);

  Text (*text)(const Heap *heap, Object string);

  /* Returns that of a table or of a userdata. */
  Object (*metatable)(const Heap *heap, Object object);

  /* Visits the entries of a table, or only those outside its array. */
  void (*each_entry)(const Heap *heap, Object table, bool with_array, EntryVisitor *visit,
                     void *data);

  /* For each kind but a table that has links, this visits those of the object at an address. It
   * leaves out its metatable and its named locals. */
  void (*each_link[OBJECT_KINDS])(const Heap *heap, uintptr_t address, LinkVisitor *visit,
                                  void *data);

  /* Returns false for a C function. */
  bool (*definition)(const Heap *heap, Object function, Definition *definition);

  /* Returns whether a variable still lies on a stack. */
  bool (*is_open)(const Heap *heap, Object variable);

  /* Returns the value on top of a coroutine's stack. */
  Object (*top)(const Heap *heap, lua_State *coroutine);

  /* Returns whether a value can be pushed without the stack having to grow. */
  bool (*has_room)(const Heap *heap, lua_State *coroutine);

  Object (*main)(const Heap *heap);

  /* Returns the size of the table in which Lua looks strings up. */
  size_t (*string_table_size)(const Heap *heap);
} HeapReader;

extern const HeapReader PUC_HEAP_READER;
extern const HeapReader LUAJIT_HEAP_READER;

/* The strings by which a metatable is read. */
typedef enum { KEY_MODE, KEY_NAME, KEY_TYPE, KEY_INDEX, KEYS } MetatableKey;

struct Heap {
  lua_State *L;
  const HeapReader *reader;
  const Vm *vm;
  PucHeapLayout puc;
  LuajitHeapLayout luajit;
  uintptr_t no_nodes; /* What a PUC table without nodes has in their place. */
  Object keys[KEYS];

  /* The metatable that was last asked for its mode, and the answer. */
  Object last_metatable;
  bool has_weak_keys;
  bool has_weak_values;
};

/* Sets a Heap up for a state. It pushes some values, which must stay until the Heap is dropped. */
void heap_open(Heap *heap, lua_State *L, const Vm *vm);

/* Pops a value, and returns it. */
Object heap_pop(const Heap *heap);

/* Visits an object's links, in the same order each time. A metatable comes first. */
void heap_each_link(Heap *heap, Object object, LinkVisitor *visit, void *data);

/* Returns the object that a table has under a string, or 0. It takes as long as reading the table.
 */
Object heap_field(const Heap *heap, Object table, Object key);

#endif
