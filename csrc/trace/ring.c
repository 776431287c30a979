/* Allocates, reuses and copies the blocks of a ring. */
#include "trace/ring.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/arena.h"

/* Headers from before Linux 5.14 lack this. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* An ordinary zone takes 24 bytes. A ring whose events are larger than this on average keeps fewer
 * of them than its capacity. */
#define MAX_BYTES_PER_EVENT 256
#define MIN_SLOTS 16

/* Uses mmap because malloc may take a lock. Faulting all the pages in at once is cheaper than
 * faulting them in one by one. */
static uint64_t *block_new(const Ring *ring) {
  if (ring->is_shared) {
    uint64_t *piece = arena_take(BLOCK_BYTES);
    if (piece) madvise(piece, BLOCK_BYTES, MADV_POPULATE_WRITE);
    return piece;
  }
  void *block = mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  return block == MAP_FAILED ? NULL : block;
}

static uint64_t **slot_of(const Ring *ring, uint64_t number) {
  return &ring->slots[number % ring->slot_count];
}

static void start_block(Ring *ring, uint64_t *block, uint64_t number) {
  ring->block = block;
  ring->base = number * BLOCK_WORDS;
  ring->used = 0;
  ring_add(ring, number); /* This comes first, so that readers notice a reuse. */
  ring_add(ring, ring->events);
  if (ring->track) ring_add(ring, record_word(TAG_TRACK, ring->track));
  memset(ring->names, 0, sizeof ring->names);
  __atomic_store_n(slot_of(ring, number), block, __ATOMIC_RELEASE);
}

bool ring_open(Ring *ring, uint64_t capacity, bool is_shared) {
  ring->capacity = capacity;
  ring->is_shared = is_shared;
  ring->slot_count = MIN_SLOTS + capacity * MAX_BYTES_PER_EVENT / BLOCK_BYTES;
  size_t slot_bytes = ring->slot_count * sizeof *ring->slots;
  ring->slots = is_shared ? arena_take(slot_bytes) : calloc(1, slot_bytes);
  if (!ring->slots) return false;
  uint64_t *block = block_new(ring);
  if (!block) return false;
  start_block(ring, block, 0);
  ring_publish(ring, 0);
  return true;
}

void ring_free(Ring *ring) {
  if (!ring->slots) return;
  for (uint64_t i = 0; i < ring->slot_count; i++) {
    if (ring->slots[i]) munmap(ring->slots[i], BLOCK_BYTES);
  }
  free(ring->slots);
}

static uint64_t *take_oldest(Ring *ring) {
  uint64_t **slot = slot_of(ring, ring->oldest);
  uint64_t *block = *slot;
  __atomic_store_n(slot, NULL, __ATOMIC_RELEASE);
  __atomic_store_n(&ring->oldest, ring->oldest + 1, __ATOMIC_RELEASE);
  return block;
}

/* Returns whether the ring would still hold `capacity` events without its oldest block. */
static bool can_spare_oldest(const Ring *ring, uint64_t block_count) {
  if (block_count <= 1) return false;
  /* Unpublished events do not count, because they may be taken back. */
  uint64_t events = ring->publish_from ? ring->events_held_at : ring->events;
  const uint64_t *second_oldest = *slot_of(ring, ring->oldest + 1);
  return events >= second_oldest[BLOCK_FIRST_EVENT] + ring->capacity;
}

/* Returns the memory for the next block. It takes a new block only if no old one can be reused. */
static uint64_t *find_block_for(Ring *ring, uint64_t number) {
  uint64_t block_count = number - ring->oldest;
  if (block_count == ring->slot_count) return take_oldest(ring);
  uint64_t *left_by_rewind = *slot_of(ring, number);
  if (left_by_rewind) return left_by_rewind;
  if (can_spare_oldest(ring, block_count)) return take_oldest(ring);
  uint64_t *block = block_new(ring);
  return block ? block : take_oldest(ring);
}

void ring_next_block(Ring *ring) {
  ring_add(ring, TAG_NO_MORE);
  uint64_t next = ring->base / BLOCK_WORDS + 1;
  start_block(ring, find_block_for(ring, next), next);
}

bool ring_rewind(Ring *ring) {
  uint64_t number = ring->published / BLOCK_WORDS;
  if (number < ring->oldest) return false;
  ring->block = *slot_of(ring, number);
  ring->base = number * BLOCK_WORDS;
  ring->used = ring->published - ring->base;
  ring->events = ring->events_held_at;
  memset(ring->names, 0, sizeof ring->names);
  return true;
}

uint64_t ring_add_blob(Ring *ring, Text text, unsigned flags) {
  uint64_t offset = ring->used;
  ring_add(ring, (uint64_t)text.size << BLOB_SIZE_SHIFT | flags << TAG_BITS | TAG_BLOB);
  for (size_t at = 0; at < text.size; at += 8) {
    uint64_t word = 0;
    size_t left = text.size - at;
    memcpy(&word, text.bytes + at, left < 8 ? left : 8);
    ring_add(ring, word);
  }
  return offset;
}

uint64_t ring_add_name(Ring *ring, Text name, unsigned flags) {
  size_t hash = pointer_hash(name.bytes, NAME_CACHE_BITS);
  if (ring->names[hash]) ring->names[hash ^ 1] = ring->names[hash];
  ring->names[hash] = (uint16_t)ring_add_blob(ring, name, flags);
  return ring->names[hash];
}

bool ring_copy_block(const Ring *ring, uint64_t number, uint64_t *copy, size_t words) {
  return block_copy(__atomic_load_n(slot_of(ring, number), __ATOMIC_ACQUIRE), number, copy, words);
}

bool block_copy(const uint64_t *block, uint64_t number, uint64_t *copy, size_t words) {
  if (!block) return false;
  for (size_t i = 0; i < words; i++) copy[i] = __atomic_load_n(&block[i], __ATOMIC_ACQUIRE);
  return copy[BLOCK_NUMBER] == number &&
         __atomic_load_n(&block[BLOCK_NUMBER], __ATOMIC_ACQUIRE) == number;
}
