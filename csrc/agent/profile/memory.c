/* Samples allocations by their bytes, and in the mode heap follows the sampled blocks until they
 * are freed. sampler.h describes the exported functions, and what a stratum is. */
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
  if (!sampler->proof.holds) return store_sum_of_kind(SUM_UNKNOWN, false);
  /* No other thread uses the store in these modes, so `is_busy` is not needed. */
  int saved_errno = errno;
  uint32_t sum = reader_read(sampler, (uintptr_t)__builtin_frame_address(0), false);
  errno = saved_errno;
  return sum;
}

static void keep_block(Sampler *sampler, Block block) {
  if (blocks_add(&sampler->memory.blocks, block)) return;
  store_charge(&sampler->store, store_sum_of_kind(SUM_LOST, false), block.weight);
}

/* Forgets a block, and returns it. Its address is NULL if it was not sampled. */
static Block forget_block(Memory *memory, const void *address) {
  Block *found = blocks_find(&memory->blocks, address);
  if (!found) return (Block){0};
  Block block = *found;
  blocks_remove(&memory->blocks, found);
  return block;
}

/* Makes an allocation that is sampled. The stack is read first, because the block that is about to
 * move may be that stack. */
__attribute__((noinline)) static void *allocate_sampled(const AllocatorWrapper *wrapper, void *old,
                                                        size_t old_size, size_t new_size) {
  Sampler *sampler = wrapper->user;
  Memory *memory = &sampler->memory;
  bool is_heap = sampler->mode == MODE_HEAP;
  size_t bytes = is_heap || !old ? new_size : new_size - old_size;
  bool is_exact = memory->until_sample >= 0;
  int64_t weight = take_weight(memory, bytes);
  uint32_t sum = read_stack(sampler);
  void *result = allocator_forward(wrapper, old, old_size, new_size);
  if (!result) return NULL;
  if (is_exact) memory->total += weight;
  if (is_heap) {
    if (old) forget_block(memory, old);
    keep_block(sampler, (Block){.address = result, .weight = weight, .sum = sum});
  }
  if (!sampler->proof.holds) {
    hooked_request(sampler, weight, is_heap ? result : NULL);
  } else if (!is_heap) {
    store_charge(&sampler->store, sum, weight);
  }
  return result;
}

static bool is_running(const Sampler *sampler) {
  return atomic_load_explicit(&sampler->is_running, memory_order_relaxed);
}

/* Is the wrapper in the mode alloc. A block that grows counts by the added bytes, as in lua.bytes.
 */
static void *sample_allocation(void *data, void *old, size_t old_size, size_t new_size) {
  const AllocatorWrapper *wrapper = data;
  Sampler *sampler = wrapper->user;
  size_t had = old ? old_size : 0; /* For a new block, Lua passes its type as old_size. */
  if (new_size > had && sampler && is_running(sampler) &&
      is_sampled(&sampler->memory, new_size - had)) {
    return allocate_sampled(wrapper, old, old_size, new_size);
  }
  return allocator_forward(wrapper, old, old_size, new_size);
}

/* Frees or resizes a block that may have been sampled, when the request itself is not. */
__attribute__((noinline)) static void *change_block(const AllocatorWrapper *wrapper, void *old,
                                                    size_t old_size, size_t new_size) {
  Sampler *sampler = wrapper->user;
  void *result = allocator_forward(wrapper, old, old_size, new_size);
  if (new_size > 0 && !result) return NULL;
  Block block = forget_block(&sampler->memory, old);
  bool was_drawn_again = new_size > old_size && is_running(sampler);
  if (!block.address || new_size == 0 || was_drawn_again) return result;
  if (new_size < old_size) {
    block.weight = (int64_t)((double)block.weight * (double)new_size / (double)old_size);
  }
  block.address = result;
  keep_block(sampler, block);
  return result;
}

/* Is the wrapper in the mode heap. A block that grows in a round counts as a new one. */
static void *sample_heap(void *data, void *old, size_t old_size, size_t new_size) {
  const AllocatorWrapper *wrapper = data;
  Sampler *sampler = wrapper->user;
  if (!sampler) return allocator_forward(wrapper, old, old_size, new_size);
  size_t had = old ? old_size : 0;
  if (new_size > had && is_running(sampler) && is_sampled(&sampler->memory, new_size)) {
    return allocate_sampled(wrapper, old, old_size, new_size);
  }
  if (old && blocks_may_have(&sampler->memory.blocks, old)) {
    return change_block(wrapper, old, old_size, new_size);
  }
  return allocator_forward(wrapper, old, old_size, new_size);
}

void memory_open(lua_State *L, Sampler *sampler, int64_t max_stratum) {
  Memory *memory = &sampler->memory;
  memory->max_stratum = max_stratum;
  memory->random = (uint64_t)clock_now_ns();
  next_stratum(memory);
  lua_Alloc function = sampler->mode == MODE_HEAP ? sample_heap : sample_allocation;
  memory->wrapper = allocator_wrap(L, function, sampler);
}

void memory_charge_blocks(Sampler *sampler) {
  Blocks *blocks = &sampler->memory.blocks;
  for (size_t i = 0; i < blocks->capacity; i++) {
    const Block *block = &blocks->slots[i];
    if (block->address) store_charge(&sampler->store, block->sum, block->weight);
  }
  blocks_free(blocks);
}

void memory_close(lua_State *L, Sampler *sampler) {
  Memory *memory = &sampler->memory;
  if (memory->wrapper) allocator_abandon(L, memory->wrapper);
  memory->wrapper = NULL;
  blocks_free(&memory->blocks);
}
