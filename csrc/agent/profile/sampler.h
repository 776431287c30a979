/* Declares the sampler, which is the handle behind agent/profiler.lua, and what its files share.
 *
 *   sampler.c    the handle and its rounds, and reading a stack where the sample falls
 *   times.c      when to sample in the modes cpu and wall
 *   memory.c     when to sample in the modes alloc and heap
 *   hooked.c     reading a stack a moment later in a hook, if proof.c finds that it must
 *   samples.c    handing the samples to Lua, also in the tool */
#ifndef LUAPERF_AGENT_PROFILE_SAMPLER_H
#define LUAPERF_AGENT_PROFILE_SAMPLER_H

#include <stdatomic.h>

#include "agent/profile/proof.h"
#include "agent/profile/samples.h"
#include "agent/vm/allocator.h"
#include "stack/blocks.h"
#include "stack/ticker.h"
#include "stack/watcher.h"

#define SAMPLER_TYPE "luaperf.Sampler"

#define SAMPLER_MAX_PENDING_BLOCKS 64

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
  bool uses_hook;

  lua_State *main;
  lua_State *starter; /* The coroutine that started the round. The handle keeps it alive. */

  /* Whoever sets `is_busy` has the store and the reader. Under the hook, the reader only holds the
   * settings and the stack. */
  atomic_flag is_busy;
  Store *store;
  Reader *reader;

  Pending pending;
  Times times;
  Memory memory;
} Sampler;

/* sampler.c */

/* Returns whether a C function is one that starts or stops a round. */
bool sampler_is_own_function(uintptr_t address);

/* Reads the stack, and returns the number of its sum. The caller must have set `is_busy`. */
uint32_t sampler_read(Sampler *sampler, const Moment *moment);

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
