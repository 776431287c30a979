/* One interface to the structures of every Lua, and what its two walkers share. puc.c is the walker
 * for PUC Lua, and luajit.c that for LuaJIT. */
#ifndef LUAPERF_STACK_VM_H
#define LUAPERF_STACK_VM_H

#include "stack/interpreter.h"
#include "stack/layouts.h"
#include "stack/store.h"

/* Lua lets coroutines nest about 200 deep. */
#define VM_MAX_COROUTINES 256

/* Lua allows about 200 nested C calls, and each can have a catch. */
#define VM_MAX_CATCHES 1000

/* A function's digest covers this much of its code and this many of its constants. */
#define VM_DIGEST_BYTES (256 << 10)
#define VM_DIGEST_CONSTANTS 1024

typedef enum { VALUE_OTHER, VALUE_STRING, VALUE_TABLE, VALUE_LUA, VALUE_C } ValueType;

typedef struct {
  ValueType type;
  uintptr_t object;
  /* A Lua function's prototype, or a C function's code. For a function that is built into LuaJIT,
   * it is a number below VIEW_LOWEST_ADDRESS. */
  uintptr_t body;
} Value;

/* The code that the closures of one Lua function share. */
typedef struct {
  uintptr_t address;
  Range code;
  Range constants;
  uintptr_t lines;
  uintptr_t chunk; /* The string that names its chunk. A stripped function may have 0. */
  int line;
  int last_line;
} Prototype;

/* A counter is the address after the instruction that runs, so it can be the end of the code. */
static inline bool prototype_has(const Prototype *prototype, uintptr_t counter) {
  return counter >= prototype->code.low && counter <= prototype->code.high && counter % 4 == 0;
}

/* A catch is the record that a protected call or a resume keeps on the C stack, for an error to
 * jump to. LuaJIT keeps one for every call from C. */
typedef struct {
  uintptr_t address;
  uintptr_t main;       /* The main coroutine of its state. */
  Range catches;        /* Its innermost and its outermost, or zeroes. */
  bool is_active;       /* It has calls, and is neither suspended nor dead. */
  uintptr_t c_function; /* The code of its innermost call, if that is known to be C. */
  bool is_innermost;    /* It runs Lua code, and so cannot be waiting for another. */
  bool is_set_aside;    /* Its host has suspended it, so the C stack says nothing of it. */
} Coroutine;

typedef struct {
  Value function;
  Prototype prototype; /* This and `counter` are for a Lua function. */
  uintptr_t counter;   /* It is 0 if it is not known. */
  Range arguments;     /* The slots of a C function. */
  const Coroutine *coroutine;
  bool runs_finalizer; /* Whether its callee was called by the collector. */
  Tier tier;
} Call;

/* A deep stack keeps this many calls from its inner end, and the rest from its outer end. */
#define WALK_INNER_CALLS (STORE_MAX_FRAMES - STORE_OUTER_FRAMES)

/* The calls of one thread at one moment. */
typedef struct {
  /* These are given to a walker. */
  Registers registers;
  NativeStack native;
  Coroutine coroutines[VM_MAX_COROUTINES]; /* The running one is first, and then its resumers. */
  int coroutine_count;
  int left_out; /* How many of the last one's outer calls are not wanted, if it is positive. */
  /* Unless it is 0, this function is all that the innermost of those calls ever calls. Compiled
   * code can run it without a frame. */
  uintptr_t callee;
  bool wants_native;
  bool is_allocating;

  Call calls[STORE_MAX_FRAMES]; /* walk_call gives their order. */
  int call_count;               /* It counts those that were overwritten too. */
  bool has_skipped;             /* Whether the walker has jumped over some. */
  FunctionKind leaf;            /* What runs inside the innermost call, or FUNCTION_KINDS. */
  int leaf_frames;              /* How many of the inner native frames that stands for. */
} Walk;

/* Adds the caller of the call that was added last. */
void walk_add(Walk *walk, const Call *call);

/* Returns the call that is kept at a place, where 0 is the innermost, or NULL after the last. */
Call *walk_call(Walk *walk, int place);

/* Holds some names that a function has as constants. */
typedef struct {
  char bytes[256];
  size_t size;
} Words;

#define VM_TRACE_CACHE_SIZE 256

typedef struct Vm Vm;

typedef struct {
  /* Returns whether an address is that of a coroutine of this kind of Lua, and if so finds the
   * layout. `is_strict` asks for a state that has opened a library, which tells more layouts apart.
   */
  bool (*recognize)(Vm *vm, uintptr_t address, bool is_strict);

  /* Each of the others returns false, or a value that says so, if what it finds does not fit. */
  bool (*read_coroutine)(Vm *vm, uintptr_t address, Coroutine *coroutine);
  bool (*walk)(Vm *vm, Walk *walk);
  bool (*read_prototype)(Vm *vm, uintptr_t address, Prototype *prototype);
  int (*line)(Vm *vm, const Prototype *prototype, uintptr_t counter);

  /* Returns a hash that is the same for the same code in any process. */
  uint64_t (*digest)(Vm *vm, const Prototype *prototype, Words *words);

  Value (*closure)(Vm *vm, uintptr_t address);
  bool (*read_string)(Vm *vm, uintptr_t address, Range *bytes);
  Value (*argument)(Vm *vm, Range slots, int place);
  Value (*registry)(Vm *vm, uintptr_t main);
  Value (*first_upvalue)(Vm *vm, Value c_function);
  uintptr_t (*code_of)(Vm *vm, Value c_function);

  /* A table's nodes hold its fields, apart from those of a list. */
  Range (*nodes)(Vm *vm, uintptr_t table, size_t *node_size);
  Value (*node_key)(Vm *vm, uintptr_t node);
  Value (*node_value)(Vm *vm, uintptr_t node);
} Walker;

/* One Lua in one process. */
struct Vm {
  View *view;
  Unwinder *unwinder;
  const Walker *walker; /* It is NULL until a coroutine has been recognised. */
  const char *name;     /* Such as "Lua 5.4". */

  const PucLayout *puc;
  Interpreter *interpreter;

  const LuajitLayout *luajit;
  int main_offset; /* These are the offsets in global_State of mainthref, cur_L and the traces. */
  int running_offset;
  int traces_offset;
  uint64_t *trace_cache; /* It has VM_TRACE_CACHE_SIZE items. */
  bool needs_registers;  /* Whether a walk has failed for lack of them. */
  bool has_run_traces;
};

extern const Walker PUC_WALKER;
extern const Walker LUAJIT_WALKER;

static inline bool vm_is_luajit(const Vm *vm) {
  return vm->walker == &LUAJIT_WALKER;
}

/* What a walker's `recognize` asks of one layout. A wrong layout leads to bad pointers, so each is
 * tried through view_attempt. */
typedef struct {
  Vm *vm;
  uintptr_t address;
  bool is_strict;
} LayoutTrial;

/* Returns whether an address is that of a coroutine of any known Lua, and if so sets up `vm`. */
bool vm_recognize(Vm *vm, uintptr_t address);

/* Searches a copy of the memory at an address for what may be a main coroutine, from an offset on.
 * Returns its offset, or `size`. It reads up to VM_MAIN_BYTES after the copy. */
#define VM_MAIN_BYTES 40
size_t vm_next_main(const char *copy, size_t size, uintptr_t address, size_t offset);

/* Returns whether a value is a string that has just this text. */
bool vm_is_text(Vm *vm, Value value, const char *text);

/* Returns the node of the field that has a name, or 0. */
uintptr_t vm_find_field(Vm *vm, Value table, const char *name);

/* Follows a list of catches, whose links are at an offset. Returns its ends, or zeroes. */
Range vm_catches(Vm *vm, uintptr_t innermost, int link);

/* Adds a string that is a constant to a digest, and to the words if it has the form of a name. */
uint64_t vm_digest_string(Vm *vm, uint64_t digest, uintptr_t address, Words *words);

/* Returns the prototype of one of the functions that a PUC Lua function defines, or 0. */
uintptr_t puc_child(Vm *vm, const Prototype *prototype, int place);

#endif
