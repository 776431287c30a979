/* Implements a hash set with linear probing. */
#include "stack/blocks.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 1024

static size_t home_of(const Blocks *blocks, const void *address) {
  return (blocks_hash(address) >> 32) & (blocks->capacity - 1);
}

/* Returns the slot that blocks_find looks for, or else the free one where the address belongs. */
static Block *slot_of(const Blocks *blocks, const void *address, size_t size) {
  for (size_t at = home_of(blocks, address);; at = (at + 1) & (blocks->capacity - 1)) {
    Block *slot = &blocks->slots[at];
    if (!slot->address || (slot->address == address && slot->end > size)) return slot;
  }
}

Block *blocks_find(const Blocks *blocks, const void *address, size_t size) {
  if (blocks->count == 0) return NULL;
  Block *slot = slot_of(blocks, address, size);
  return slot->address ? slot : NULL;
}

static bool grow(Blocks *blocks) {
  size_t old_capacity = blocks->capacity;
  size_t capacity = old_capacity ? 2 * old_capacity : FIRST_CAPACITY;
  Block *slots = calloc(capacity, sizeof *slots);
  if (!slots) return false;
  Block *old_slots = blocks->slots;
  blocks->slots = slots;
  blocks->capacity = capacity;
  for (size_t i = 0; i < old_capacity; i++) {
    if (old_slots[i].address) *slot_of(blocks, old_slots[i].address, SIZE_MAX) = old_slots[i];
  }
  free(old_slots);
  return true;
}

static void count_in_filter(Blocks *blocks, const void *address, int change) {
  uint8_t *count = &blocks->filter[blocks_hash(address) >> (64 - BLOCKS_FILTER_BITS)];
  if (*count != UINT8_MAX) *count = (uint8_t)(*count + change);
}

bool blocks_add(Blocks *blocks, Block block) {
  if (blocks->count == BLOCKS_MAX_COUNT) return false;
  if (2 * blocks->count >= blocks->capacity && !grow(blocks)) return false;
  *slot_of(blocks, block.address, SIZE_MAX) = block;
  blocks->count++;
  count_in_filter(blocks, block.address, 1);
  return true;
}

/* Later blocks of the same run move back into the gap, if their search would pass through it. */
void blocks_remove(Blocks *blocks, Block *block) {
  count_in_filter(blocks, block->address, -1);
  blocks->count--;
  size_t mask = blocks->capacity - 1;
  size_t gap = (size_t)(block - blocks->slots);
  for (size_t at = (gap + 1) & mask; blocks->slots[at].address; at = (at + 1) & mask) {
    size_t from_home = (at - home_of(blocks, blocks->slots[at].address)) & mask;
    if (from_home >= ((at - gap) & mask)) {
      blocks->slots[gap] = blocks->slots[at];
      gap = at;
    }
  }
  blocks->slots[gap].address = NULL;
}

void blocks_free(Blocks *blocks) {
  free(blocks->slots);
  memset(blocks, 0, sizeof *blocks);
}
