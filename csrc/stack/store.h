/* Adds up samples by their stacks. It copies all that it needs to name a function, so the function
 * may be collected afterwards. Only opening and closing are unsafe in a signal handler. */
#ifndef LUAPERF_STACK_STORE_H
#define LUAPERF_STACK_STORE_H

#include <stdbool.h>

#include "base/text.h"
#include "stack/table.h"

#define STORE_MAX_FUNCTIONS 65535
#define STORE_MAX_STACKS 131072

/* A stack that is deeper keeps its ends, with a FUNCTION_TRUNCATED between them. */
#define STORE_MAX_FRAMES 256
#define STORE_OUTER_FRAMES 64
#define STORE_INNER_FRAMES (STORE_MAX_FRAMES - STORE_OUTER_FRAMES - 1)

/* Before that, each call may have the collector after it, and there are the native frames. */
#define STORE_FRAME_ROOM (4 * STORE_MAX_FRAMES)

typedef enum {
  FUNCTION_LUA,
  FUNCTION_C,
  FUNCTION_REQUIRE, /* A call of `require` for one module. */
  FUNCTION_NATIVE,  /* A function on the C stack. */
  FUNCTION_COLLECTOR,
  FUNCTION_COMPILER,
  FUNCTION_INLINED, /* Compiled code in which the caller cannot be told from what it calls. */
  FUNCTION_UNKNOWN,
  FUNCTION_TRUNCATED,
  FUNCTION_HOST, /* The host's own code, outside any call of Lua. */
  FUNCTION_KINDS,
} FunctionKind;

/* Fields that do not apply to its kind are 0. All but the last two tell one function from another.
 */
typedef struct {
  FunctionKind kind;
  uint32_t origin; /* Tells apart the programs whose samples share a store. */
  /* For a C function, a number that no other has. For a native one, its address in its file. */
  uint64_t address;
  /* The name of a Lua function's chunk, which may be its whole source; the name of the module that
   * is required; or the path of a native function's file. */
  Text name;
  int line;
  int last_line;
  /* A hash of a Lua function's code, or elf_digest of a native one's file. With native frames, a C
   * function of another file than Lua's has that too. */
  uint64_t digest;
  Text words;     /* Some names that a Lua function's code has as constants, with spaces between. */
  Text directory; /* The working directory when it was first seen, if its chunk's path needs one. */
} Function;

/* How LuaJIT runs a function. The last is interpreted too, while the compiler is turned off. */
typedef enum { TIER_UNKNOWN, TIER_INTERPRETED, TIER_COMPILED, TIER_COMPILER_OFF } Tier;

/* A stack that was read. */
typedef struct {
  uint16_t frames[STORE_FRAME_ROOM]; /* Numbers of functions, outermost first. */
  int lines[STORE_FRAME_ROOM];       /* Where each of those is if it is Lua, or else 0. */
  int depth;
  int line;        /* That of the innermost Lua function, or 0. */
  Tier tier;       /* That of the innermost Lua function. */
  bool is_waiting; /* Whether the thread was off the CPU. In the mode heap it marks inherited
                      blocks. */
} Stack;

typedef struct {
  int64_t weight; /* Nanoseconds or bytes. */
  int64_t samples;
} Sum;

/* Samples that have no stack are added to sums with these numbers. Those of stacks follow. */
enum {
  SUM_LOST,    /* There was no room for the stack. */
  SUM_UNKNOWN, /* The stack could not be read. */
  SUM_OUTSIDE, /* The stack had only frames that are to be left out. */
  SUM_KINDS,
};

typedef enum { MODE_CPU, MODE_WALL, MODE_ALLOC, MODE_HEAP } Mode;
typedef enum { METHOD_SIGNAL, METHOD_HOOK, METHOD_OUTSIDE, METHOD_COUNT } Method;

/* How the samples were taken. These are integers, so any bytes are valid. */
typedef struct {
  int64_t mode;
  int64_t rate;
  int64_t method;
  int64_t uses_perf;
  int64_t tick_ns;
  _Atomic int64_t cpu_ns; /* This and wall_ns are totals over the rounds. */
  _Atomic int64_t wall_ns;
  int64_t has_ended;     /* Until then, the totals are those at the last sample. */
  int64_t was_collected; /* In the mode heap, whether the garbage was collected at the end. */
  int64_t release;       /* A hash of the Lua's release, if that is known. */
  int64_t is_luajit;
  int64_t started_ns; /* Unless it is 0, when the program started, since 1970. */
} Sampling;

typedef struct {
  uint16_t function, line;
} StoredFrame;

#define STORE_LINE_FILTER_BITS 65536

/* It lies at the start of its memory, and all that it points to follows. */
typedef struct {
  size_t private_bytes; /* 0 in the arena. */
  uint32_t max_stacks;
  uint32_t next_reused; /* Where the search for a stack without samples goes on. */
  Sampling sampling;
  uint8_t line_filter[STORE_LINE_FILTER_BITS / 8]; /* A bit for the lines of each function. */
  Table texts; /* Their keys are hashes, as are those of the next two. */
  Table functions;
  Table stacks;
  uint32_t *text_offsets; /* This and the next three are by a table's numbers. */
  struct StoredFunction *stored_functions;
  StoredFrame (*frames)[STORE_MAX_FRAMES];
  Sum *sums;
  char *text;
  size_t text_used;
} Store;

/* Both reserve address space, which takes memory only as it is used, or return NULL. If a limit
 * allows no more, the store has room for fewer stacks. The second store is in the arena, where the
 * tool can read it. */
Store *store_open(uint32_t max_stacks);
Store *store_open_shared(void);

/* Frees the memory. It takes NULL. */
void store_close(Store *store);

/* Makes `view` a store that can only be read, of one that another thread or process may be
 * changing. Returns false if the size is not that of the store. */
bool store_view(Store *view, const void *memory, size_t size);

/* Returns whether each text and function of a view still has the hash under which it was added. A
 * sum has no hash, so damage to sums alone is not found. */
bool store_is_intact(const Store *store);

/* Returns the number of a function, or 0 if there is no room for it. */
uint32_t store_add_function(Store *store, const Function *function);

/* Returns the number of a function, or 0 if it is in no sample. */
uint32_t store_find_function(const Store *store, const Function *function);

/* Returns false if it surely has no function on just these lines. That is quicker than making a
 * digest. */
bool store_may_have_lines(const Store *store, int line, int last_line);

/* Returns the function that has a number from 1 to `functions.count`. Its texts last until the
 * store is closed. This and store_stack are safe whatever the memory of a view holds. */
Function store_function(const Store *store, uint32_t number);

/* Returns the number of the sum for samples of one of the SUM_KINDS. */
static inline uint32_t store_sum_of_kind(int kind, bool is_waiting) {
  return 2 * (uint32_t)kind + is_waiting;
}

/* Returns the number of the sum for a stack, which it may cut short. A frame that is 0 makes it
 * lost. In the mode heap, it may give the stack the number of one that has no samples. */
uint32_t store_sum_of_stack(Store *store, Stack *stack);

/* Returns the number of the waiting sum that has the same stack as a sum of another store. */
uint32_t store_waiting_sum_like(Store *store, const Store *other, uint32_t sum);

/* Adds one sample to a sum. */
static inline void store_charge(Store *store, uint32_t sum, int64_t weight) {
  store->sums[sum].weight += weight;
  store->sums[sum].samples++;
}

/* Takes one sample out of a sum again. */
static inline void store_refund(Store *store, uint32_t sum, int64_t weight) {
  store->sums[sum].weight -= weight;
  store->sums[sum].samples--;
}

/* Fills in the stack that has a number from 1 to `stacks.count`, and returns its sum. Of its
 * `lines`, one that is past 65,535 is 0. */
Sum store_stack(const Store *store, uint32_t number, Stack *stack);

#endif
