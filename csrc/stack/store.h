/* Adds up samples by their stacks. It copies all that it needs to name a function, so the function
 * may be collected afterwards. Only opening and closing are unsafe in a signal handler. */
#ifndef LUAPERF_STACK_STORE_H
#define LUAPERF_STACK_STORE_H

#include <stdbool.h>

#include "stack/table.h"

#define STORE_MAX_FUNCTIONS 65535
#define STORE_MAX_STACKS 131072

/* A stack that is deeper keeps its ends, with a FUNCTION_TRUNCATED between them. */
#define STORE_MAX_FRAMES 256
#define STORE_OUTER_FRAMES 64
#define STORE_INNER_FRAMES (STORE_MAX_FRAMES - STORE_OUTER_FRAMES - 1)

/* The collector can add a frame after each of the others. */
#define STORE_FRAME_ROOM (2 * STORE_MAX_FRAMES)

typedef enum {
  FUNCTION_LUA,
  FUNCTION_C,
  FUNCTION_COLLECTOR,
  FUNCTION_UNKNOWN,
  FUNCTION_TRUNCATED,
  FUNCTION_HOST, /* The host's own code, outside any call of Lua. */
} FunctionKind;

/* What tells one function from another. Fields that do not apply to its kind are 0. */
typedef struct {
  FunctionKind kind;
  uintptr_t address; /* That of a C function. */
  const char *chunk; /* The name of a Lua function's chunk, which may be its whole source. */
  size_t chunk_size;
  int line;
  int last_line;
  uint32_t fingerprint; /* A hash of its code, to tell apart functions on the same lines. */
} Function;

/* A stack that was read. */
typedef struct {
  uint32_t frames[STORE_FRAME_ROOM]; /* Numbers of functions, outermost first. */
  int depth;
  int line;        /* Where the innermost Lua function is, or 0. */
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

/* How the samples were taken. These are integers, so any bytes are valid. */
typedef struct {
  int64_t mode;
  int64_t rate;
  int64_t uses_hook;
  int64_t uses_perf;
  int64_t tick_ns;
  _Atomic int64_t cpu_ns; /* This and wall_ns are totals over the rounds. */
  _Atomic int64_t wall_ns;
  int64_t has_ended;     /* Until then, the totals are those at the last sample. */
  int64_t was_collected; /* In the mode heap, whether the garbage was collected at the end. */
} Sampling;

/* It lies at the start of its memory, and all that it points to follows. */
typedef struct {
  size_t private_bytes; /* 0 in the arena. */
  Sampling sampling;
  Table chunks;
  Table functions;
  Table paths;  /* A key is the path of the caller, and a function. */
  Table stacks; /* A key is a path, and a line with whether the thread waited. */
  Sum *sums;
  uint32_t *chunk_offsets; /* Where the name of each chunk is in `text`. */
  char *text;
  size_t text_used;
} Store;

/* Both reserve address space, which takes memory only as it is used, or return NULL. The second
 * store is in the arena, where the tool can read it. */
Store *store_open(uint32_t max_stacks);
Store *store_open_shared(void);

/* Frees the memory. It takes NULL. */
void store_close(Store *store);

/* Makes `view` a store that can only be read, of one that another process has opened in the arena.
 * Returns false if the size is not that of a store. */
bool store_view(Store *view, const void *memory, size_t size);

/* Remembers the chunk of the previous frame, to save comparing its name again. It is only good
 * while that name cannot be freed, so each sample starts with zeroes. */
typedef struct {
  const char *name;
  uint32_t number;
} ChunkMemo;

/* Returns the number of a function, or 0 if there is no room for it. A fault in reading the chunk's
 * name leaves the store whole. */
uint32_t store_add_function(Store *store, const Function *function, ChunkMemo *memo);

/* Returns the number of a function, or 0 if it is in no sample. */
uint32_t store_find_function(const Store *store, const Function *function);

/* Returns the function that has a number from 1 to `functions.count`. Its chunk's name lasts until
 * the store is closed. This and store_stack are safe whatever the memory of a view holds. */
Function store_function(const Store *store, uint32_t number);

/* Returns the number of the sum for samples of one of the SUM_KINDS. */
static inline uint32_t store_sum_of_kind(int kind, bool is_waiting) {
  return 2 * (uint32_t)kind + is_waiting;
}

/* Returns the number of the sum for a stack. A frame that is 0 makes it lost. */
uint32_t store_sum_of_stack(Store *store, const Stack *stack);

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

/* Fills in the stack that has a number from 1 to `stacks.count`, and returns its sum. */
Sum store_stack(const Store *store, uint32_t number, Stack *stack);

#endif
