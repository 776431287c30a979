/* Samples allocations by their bytes, and in the mode heap follows the sampled blocks until they
 * are freed. */
#include <errno.h>

#include "agent/profile/sampler.h"
#include "base/clock.h"
#include "stack/random.h"

/* Strata start small and grow with the total, so that a short profile has enough samples too. */
#define MIN_STRATUM 256
#define STRATA_IN_TOTAL 512

/* Moves on to the next stratum, and draws its sampled byte. */
static void next_stratum(Memory *memory) {
  memory->total += (int64_t)memory->stratum;
  int64_t size = memory->total / STRATA_IN_TOTAL;
  if (size < MIN_STRATUM) size = MIN_STRATUM;
  if (size > memory->max_stratum) size = memory->max_stratum;
  int64_t offset = random_below(&memory->random, size);
  memory->until_sample += memory->after_sample + offset;
  memory->after_sample = size - offset;
  memory->stratum = (size_t)size;
}

/* Counts an allocation of `bytes`, and returns whether it is sampled. One that would fill a stratum
 * always is, and stands only for itself. */
static inline bool is_sampled(Memory *memory, size_t bytes) {
  if (bytes >= memory->stratum) return true;
  memory->until_sample -= (int64_t)bytes;
  return memory->until_sample < 0;
}

/* Returns the bytes that a sampled allocation stands for. */
static int64_t take_weight(Memory *memory, size_t bytes) {
  if (memory->until_sample >= 0) return (int64_t)bytes;
  int64_t weight = 0;
  while (memory->until_sample < 0) {
    weight += (int64_t)memory->stratum;
    next_stratum(memory);
  }
  return weight;
}

/* Returns the sum for the current stack. Under the hook it is unknown until the hook has run. */
static uint32_t read_stack(Sampler *sampler) {
  if (sampler->uses_hook) return store_sum_of_kind(SUM_UNKNOWN, false);
  /* No other thread uses the store in these modes, so `is_busy` is not needed. */
  int saved_errno = errno;
  Moment moment = {.is_allocating = true};
  native_registers_of_caller(&moment.registers);
  uint32_t sum = sampler_read(sampler, &moment);
  errno = saved_errno;
  return sum;
}

/* A block is charged for as long as it is kept, so the store is current whenever the process dies.
 */
static void keep_block(Sampler *sampler, Block block) {
  bool is_kept = blocks_add(&sampler->memory.blocks, block);
  uint32_t sum = is_kept ? block.sum : store_sum_of_kind(SUM_LOST, false);
  store_charge(sampler->store, sum, block.weight);
}

/* Frees or resizes a block that may have been sampled. Each stack keeps what is left of the bytes
 * that it added. */
__attribute__((noinline)) static void *change_block(const AllocatorWrapper *wrapper, void *old,
                                                    size_t old_size, size_t new_size) {
  Sampler *sampler = wrapper->user;
  Blocks *blocks = &sampler->memory.blocks;
  void *result = allocator_forward(wrapper, old, old_size, new_size);
  if (new_size > 0 && !result) return NULL;
  size_t unchanged = result == old ? new_size : 0;
  for (Block *found; (found = blocks_find(blocks, old, unchanged));) {
    Block block = *found;
    blocks_remove(blocks, found);
    store_refund(sampler->store, block.sum, block.weight);
    if (block.start >= new_size) continue;
    if (block.end > new_size) {
      double share = (double)(new_size - block.start) / (double)(block.end - block.start);
      block.weight = (int64_t)((double)block.weight * share);
      block.end = new_size;
    }
    block.address = result;
    keep_block(sampler, block);
  }
  return result;
}

/* Makes an allocation that is sampled. The stack is read first, because the block that is about to
 * move may be that stack. */
__attribute__((noinline)) static void *allocate_sampled(const AllocatorWrapper *wrapper, void *old,
                                                        size_t old_size, size_t new_size) {
  Sampler *sampler = wrapper->user;
  Memory *memory = &sampler->memory;
  bool is_heap = sampler->mode == MODE_HEAP;
  bool is_exact = memory->until_sample >= 0;
  Block block = {.start = old ? old_size : 0, .end = new_size};
  block.weight = take_weight(memory, block.end - block.start);
  block.sum = read_stack(sampler);
  void *result = old ? change_block(wrapper, old, old_size, new_size)
                     : allocator_forward(wrapper, old, old_size, new_size);
  if (!result) return NULL;
  block.address = result;
  if (is_exact) memory->total += block.weight;
  if (is_heap) keep_block(sampler, block);
  if (sampler->uses_hook) {
    hooked_request(sampler, block.weight, is_heap ? &block : NULL);
  } else if (!is_heap) {
    store_charge(sampler->store, block.sum, block.weight);
  }
  return result;
}

static bool is_running(const Sampler *sampler) {
  return atomic_load_explicit(&sampler->is_running, memory_order_relaxed);
}

/* Is the wrapper of the allocator. A block that grows counts by the added bytes, as in lua.bytes.
 * Only the mode heap keeps any blocks. */
static void *sample_allocation(void *data, void *old, size_t old_size, size_t new_size) {
  const AllocatorWrapper *wrapper = data;
  Sampler *sampler = wrapper->user;
  if (!sampler) return allocator_forward(wrapper, old, old_size, new_size);
  size_t had = old ? old_size : 0; /* For a new block, Lua passes its type as old_size. */
  if (new_size > had && is_running(sampler) && is_sampled(&sampler->memory, new_size - had)) {
    return allocate_sampled(wrapper, old, old_size, new_size);
  }
  if (sampler->mode == MODE_HEAP && old && blocks_may_have(&sampler->memory.blocks, old)) {
    return change_block(wrapper, old, old_size, new_size);
  }
  return allocator_forward(wrapper, old, old_size, new_size);
}

void memory_open(lua_State *L, Sampler *sampler, int64_t max_stratum) {
  Memory *memory = &sampler->memory;
  memory->max_stratum = max_stratum;
  memory->random = (uint64_t)clock_now_ns();
  next_stratum(memory);
  memory->wrapper = allocator_wrap(L, sample_allocation, sampler);
}

void memory_inherit(Sampler *sampler, const Store *parent, bool is_parent_first) {
  Blocks before = sampler->memory.blocks;
  sampler->memory.blocks = (Blocks){0};
  for (size_t i = 0; parent && i < before.capacity; i++) {
    Block block = before.slots[i];
    if (!block.address || !(is_parent_first || block.is_inherited)) continue;
    block.is_inherited = true;
    block.sum = store_waiting_sum_like(sampler->store, parent, block.sum);
    keep_block(sampler, block);
  }
  blocks_free(&before);
}

void memory_close(lua_State *L, Sampler *sampler) {
  Memory *memory = &sampler->memory;
  if (memory->wrapper) allocator_abandon(L, memory->wrapper);
  memory->wrapper = NULL;
  blocks_free(&memory->blocks);
}
