/* Holds the sampled blocks of memory that have not been freed. Every free looks here. */
#ifndef LUAPERF_STACK_BLOCKS_H
#define LUAPERF_STACK_BLOCKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCKS_MAX_COUNT (1 << 19)
#define BLOCKS_FILTER_BITS 14

/* The bytes of a block that one request added. A block that has grown can have several. */
typedef struct {
  const void *address; /* That of the whole block, or NULL in a free slot. */
  size_t start;
  size_t end;
  int64_t weight;    /* The bytes that it stands for. */
  uint32_t sum;      /* The store's sum for the stack that allocated it. */
  bool is_inherited; /* A script's first process allocated it, and this is a fork of that. */
} Block;

/* All zeroes is an empty set. */
typedef struct {
  Block *slots;
  size_t capacity; /* 0 or a power of two. */
  size_t count;
  /* How many blocks have each hash. It is small enough to stay in the cache, and rules most
   * addresses out. A count that reaches the maximum stays there. */
  uint8_t filter[1 << BLOCKS_FILTER_BITS];
} Blocks;

static inline uint64_t blocks_hash(const void *address) {
  return (uintptr_t)address * 0x9E3779B97F4A7C15U;
}

/* Returns false if the address is surely not in the set. */
static inline bool blocks_may_have(const Blocks *blocks, const void *address) {
  return blocks->filter[blocks_hash(address) >> (64 - BLOCKS_FILTER_BITS)] != 0;
}

/* Returns a block at an address that ends after `size` bytes, or NULL. The pointer is good until
 * the set changes. */
Block *blocks_find(const Blocks *blocks, const void *address, size_t size);

/* Adds a block. Returns false if the set is at its limit or out of memory. */
bool blocks_add(Blocks *blocks, Block block);

/* Removes a block that blocks_find returned. */
void blocks_remove(Blocks *blocks, Block *block);

/* Frees the memory, and leaves the set empty. */
void blocks_free(Blocks *blocks);

#endif
