/* Declares the sampler, which is the handle behind agent/profiler.lua, and what its files share.
 *
 *   sampler.c    the handle and its rounds
 *   times.c      when to sample in the modes cpu and wall
 *   memory.c     when to sample in the modes alloc and heap
 *   reader.c     reading a stack where the sample falls, through layout.c and chain.c
 *   hooked.c     reading a stack a moment later in a hook, if proof.c finds that it must
 *   recording.c  handing the samples to Lua */
#ifndef LUAPERF_AGENT_PROFILE_SAMPLER_H
#define LUAPERF_AGENT_PROFILE_SAMPLER_H

#include <stdatomic.h>

#include "agent/profile/proof.h"
#include "agent/vm/puc/allocator.h"
#include "stack/blocks.h"
#include "stack/ticker.h"
#include "stack/watcher.h"

#define SAMPLER_TYPE "luaperf.Recorder"

/* For `left_out`: whole stacks are recorded. */
#define SAMPLER_WHOLE_STACKS (-1)

#define SAMPLER_MAX_PENDING_BLOCKS 64

typedef enum { MODE_CPU, MODE_WALL, MODE_ALLOC, MODE_HEAP } Mode;

/* One call in a stack that is being read. A NULL `call` stands for those that are cut out. */
typedef struct {
  const lua_State *coroutine;
  const Call *call;
} StackEntry;

typedef struct {
  Ticker ticker;
  Watcher watcher;
  uint32_t wait_sum; /* The sum of the wait that the watcher last read. */
  int64_t cpu_ns;    /* This and wall_ns are totals over the rounds that have ended. */
  int64_t wall_ns;
  int64_t started_cpu_ns;
  int64_t started_wall_ns;
} Times;

/* The bytes that are allocated form a line, which is cut into strata. One byte of each is sampled.
 */
typedef struct {
  AllocatorWrapper *wrapper;
  int64_t until_sample; /* The bytes before the sampled one. */
  size_t stratum;       /* The size of the stratum with the next sampled byte. */
  int64_t after_sample; /* The bytes of that stratum from the sampled one on. */
  int64_t max_stratum;
  int64_t total;
  uint64_t random;
  Blocks blocks;
} Memory;

/* Samples that wait for the hook to read their stack. */
typedef struct {
  _Atomic int64_t weight;
  _Atomic int64_t samples;
  const void *blocks[SAMPLER_MAX_PENDING_BLOCKS];
  int block_count;
} Pending;

typedef struct {
  Mode mode;
  bool is_open;
  _Atomic bool is_running;
  bool has_ended;     /* Whether its samples were collected, so that no round can follow. */
  bool is_being_read; /* Whether that is going on. Closing it then does nothing. */
  bool has_guard;
  pid_t process;
  bool is_attached; /* Whether the clocks are open for `thread`. */
  pthread_t thread;
  Range c_stack;
  Proof proof; /* Where it does not hold, stacks are read by the hook. */

  lua_State *main;
  lua_State *starter; /* The coroutine that started the round. The handle keeps it alive. */
  int left_out;       /* How many of the starter's outer calls are left out, with its resumers. */

  /* Whoever sets `is_busy` has the store and the three fields after it. Those are here because a
   * signal handler may have little stack. */
  atomic_flag is_busy;
  Store store;
  Chain chain;
  StackEntry entries[STORE_MAX_FRAMES];
  Stack stack;

  Pending pending;
  Times times;
  Memory memory;
} Sampler;

/* sampler.c */

/* Returns the sampler that is argument 1. Raises if it is closed. */
Sampler *sampler_check(lua_State *L);

/* Returns whether a C function is one that starts or stops a round. */
bool sampler_is_own_function(uintptr_t address);

/* Returns how many calls a coroutine has. */
int sampler_count_calls(lua_State *L);

/* Pushes the refusal that a forked child gets, and returns the number of values. */
int sampler_refuse_child(lua_State *L);

/* Ends the round, if there is one. */
void sampler_stop(Sampler *sampler);

/* times.c */

/* Opens the clocks for the calling thread. Returns 0, or an errno and what failed. */
int times_open(Sampler *sampler, const char **what);
void times_start(Sampler *sampler);
void times_stop(Sampler *sampler);
void times_close(Sampler *sampler);

/* memory.c */

/* Wraps the allocator. Raises when out of memory. */
void memory_open(lua_State *L, Sampler *sampler, int64_t max_stratum);

/* Charges the blocks that are still allocated to their stacks. */
void memory_charge_blocks(Sampler *sampler);
void memory_close(lua_State *L, Sampler *sampler);

/* reader.c */

/* Reads the stack, and returns the number of its sum. `stack_pointer` is that of the sampled code.
 * That code is in the calling thread, unless it `is_waiting`. The caller must have set `is_busy`.
 */
uint32_t reader_read(Sampler *sampler, uintptr_t stack_pointer, bool is_waiting);

/* Puts a function on the inner end of the stack that is being read. */
void reader_push(Sampler *sampler, const Function *function, ChunkMemo *memo);

/* hooked.c */

/* Makes the sampler at index 1 the one whose samples the hook takes. Returns false if another is
 * running in this Lua state. It may raise. */
bool hooked_claim(lua_State *L);

/* Has the hook take a sample. `block` is the one in the sampler's blocks that is sampled, or NULL.
 * It is safe in a signal handler and in the allocator. */
void hooked_request(Sampler *sampler, int64_t weight, const void *block);

/* Removes the hook, and counts the samples that still wait for it as unknown. */
void hooked_cancel(Sampler *sampler);

/* Describes the function at `index` through the public API, as the hook does. */
Function hooked_describe(lua_State *L, int index);

/* recording.c */

/* These are the handle's methods `collect` and `place_of`. */
int recording_collect(lua_State *L);
int recording_place_of(lua_State *L);

#endif
