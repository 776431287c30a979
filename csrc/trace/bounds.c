/* Counts the events that a lane has published, and finds the oldest one to keep. bounds.h documents
 * the exported function, and tracer.h the terms. */
#include "trace/bounds.h"

/* The writer may reuse the newest block while it is being copied, and then the copy is repeated. */
#define MAX_TRIES 100

/* Returns the ordinal that follows the events in the first `words` of a block. */
static uint64_t count_events(const uint64_t *block, size_t words) {
  uint64_t events = block[BLOCK_FIRST_EVENT];
  for (size_t at = BLOCK_HEADER; at < words; at += record_words(block[at])) {
    if (record_tag(block[at]) >= TAG_BEGIN) events++;
  }
  return events;
}

LaneBounds lane_bounds(const Lane *lane, uint64_t *scratch) {
  const Ring *ring = &lane->ring;
  LaneBounds bounds = {.cleared = lane->cleared};
  bounds.events = bounds.cleared;
  for (int tries = 0; tries < MAX_TRIES; tries++) {
    bounds.position = __atomic_load_n(&ring->published, __ATOMIC_ACQUIRE);
    size_t words = bounds.position % BLOCK_WORDS;
    if (!ring_copy_block(ring, bounds.position / BLOCK_WORDS, scratch, words)) continue;
    bounds.events = count_events(scratch, words);
    break;
  }
  if (bounds.cleared > bounds.events) bounds.cleared = bounds.events;

  uint64_t capacity = lane->tracer->options.capacity;
  bool over_capacity = bounds.events - bounds.cleared > capacity;
  bounds.first_kept = over_capacity ? bounds.events - capacity : bounds.cleared;

  /* A ring of large events holds fewer than its capacity. */
  uint64_t oldest = __atomic_load_n(&ring->oldest, __ATOMIC_ACQUIRE);
  if (!ring_copy_block(ring, oldest, scratch, BLOCK_HEADER)) return bounds;
  uint64_t first_in_ring = scratch[BLOCK_FIRST_EVENT];
  if (first_in_ring > bounds.first_kept) bounds.first_kept = first_in_ring;
  if (bounds.first_kept > bounds.events) bounds.first_kept = bounds.events;
  return bounds;
}
