/* Declares the sampler, which is the handle behind agent/profiler.lua, and what its files share.
 *
 *   sampler.c    the handle and its rounds
 *   times.c      when to sample in the modes cpu and wall
 *   memory.c     when to sample in the modes alloc and heap
 *   reader.c     reading a stack where the sample falls, through layout.c and chain.c
 *   hooked.c     reading a stack a moment later in a hook, if proof.c finds that it must
 *   samples.c    handing the samples to Lua, also in the tool */
#ifndef LUAPERF_AGENT_PROFILE_SAMPLER_H
#define LUAPERF_AGENT_PROFILE_SAMPLER_H

#include <stdatomic.h>

#include "agent/profile/proof.h"
#include "agent/profile/samples.h"
#include "agent/vm/puc/allocator.h"
#include "stack/blocks.h"
#include "stack/ticker.h"
#include "stack/watcher.h"

#define SAMPLER_TYPE "luaperf.Sampler"

/* For `left_out`: whole stacks are recorded. */
#define SAMPLER_WHOLE_STACKS (-1)

#define SAMPLER_MAX_PENDING_BLOCKS 64

/* One call in a stack that is being read. A NULL `call` stands for those that are cut out. */
typedef struct {
  const lua_State *coroutine;
  const Call *call;
} StackEntry;

typedef struct {
  Ticker ticker;
  Watcher watcher;
  uint32_t wait_sum;     /* The sum of the wait that the watcher last read. */
  int64_t cpu_origin_ns; /* The clock at the start of the round, less the earlier rounds. */
  int64_t wall_origin_ns;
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
  Block blocks[SAMPLER_MAX_PENDING_BLOCKS];
  int block_count;
} Pending;

typedef struct {
  Mode mode;
  bool is_open;
  _Atomic bool is_running;
  bool is_shared;     /* Whether it samples a script into the arena, with its forked children. */
  bool is_being_read; /* Closing it does nothing meanwhile. */
  bool has_guard;
  pid_t process;
  bool is_attached; /* Whether the clocks are open for `thread`. */
  pthread_t thread;
  Range c_stack;
  Proof proof; /* Where it does not hold, stacks are read by the hook. */

  lua_State *main;
  lua_State *starter; /* The coroutine that started the round. The handle keeps it alive. */
  int left_out;       /* How many of the starter's outer calls are left out, with its resumers. */
  uintptr_t script_caller; /* The interpreter's C function below a script, which is left out. */

  /* Whoever sets `is_busy` has the store and the three fields after it. Those are here because a
   * signal handler may have little stack. */
  atomic_flag is_busy;
  Store *store;
  Chain chain;
  StackEntry entries[STORE_MAX_FRAMES];
  Stack stack;

  Pending pending;
  Times times;
  Memory memory;
} Sampler;

/* sampler.c */

/* Returns whether a C function is one that starts or stops a round. */
bool sampler_is_own_function(uintptr_t address);

/* Returns how many calls a coroutine has. */
int sampler_count_calls(lua_State *L);

/* times.c */

/* Opens the clocks for the calling thread. Returns 0, or an errno and what failed. */
int times_open(Sampler *sampler, const char **what);
void times_start(Sampler *sampler);
void times_stop(Sampler *sampler);
void times_close(Sampler *sampler);

/* memory.c */

/* Wraps the allocator. Raises when out of memory. */
void memory_open(lua_State *L, Sampler *sampler, int64_t max_stratum);

/* Stops following the blocks. Those that are still allocated stay charged. */
void memory_close(lua_State *L, Sampler *sampler);

/* Is for a forked child, which has a new store. It goes on following the blocks of the script's
 * first process, in case it is a daemon and outlives that. Without `parent`, it forgets all blocks.
 */
void memory_inherit(Sampler *sampler, const Store *parent, bool is_parent_first);

/* reader.c */

typedef enum {
  READ_RUNNING,         /* The sampled code is in the calling thread. */
  READ_WITHOUT_C_STACK, /* The same, but its C stack must not be unwound. */
  READ_WAITING,         /* It is in another thread, which waits. */
} ReadPlace;

/* Reads the stack, and returns the number of its sum. `stack_pointer` is that of the sampled code.
 * The caller must have set `is_busy`. */
uint32_t reader_read(Sampler *sampler, uintptr_t stack_pointer, ReadPlace place);

/* Puts a function on the inner end of the stack that is being read. */
void reader_push(Sampler *sampler, const Function *function, ChunkMemo *memo);

/* hooked.c */

/* Makes the sampler at index 1 the one whose samples the hook takes. Returns false if another is
 * running in this Lua state. It may raise. */
bool hooked_claim(lua_State *L);

/* Has the hook take a sample. `block` is the one in the sampler's blocks that is sampled, or NULL.
 * It is safe in a signal handler and in the allocator. */
void hooked_request(Sampler *sampler, int64_t weight, const Block *block);

/* Removes the hook, and counts the samples that still wait for it as unknown. */
void hooked_cancel(Sampler *sampler);

#endif
