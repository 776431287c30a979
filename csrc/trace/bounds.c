#include "trace/bounds.h"

Extent lane_extent(const Lane *lane, uint64_t *block) {
  const Ring *ring = &lane->ring;
  Extent extent = {.cleared = lane->cleared};
  extent.events = extent.cleared;
  for (int tries = 0; tries < 100; tries++) { /* the writer may lap us */
    extent.position = __atomic_load_n(&ring->published, __ATOMIC_ACQUIRE);
    size_t words = extent.position % BLOCK_WORDS;
    if (!ring_copy_block(ring, extent.position / BLOCK_WORDS, block, words)) continue;
    extent.events = block[BLOCK_FIRST_EVENT];
    for (size_t at = BLOCK_HEADER; at < words; at += record_words(block[at])) {
      extent.events += record_tag(block[at]) >= TAG_BEGIN;
    }
    break;
  }
  if (extent.cleared > extent.events) extent.cleared = extent.events;
  uint64_t capacity = lane->tracer->options.capacity;
  extent.first_kept =
      extent.events - extent.cleared > capacity ? extent.events - capacity : extent.cleared;
  if (ring_copy_block(ring, __atomic_load_n(&ring->oldest, __ATOMIC_ACQUIRE), block,
                      BLOCK_HEADER)) {
    uint64_t first = block[BLOCK_FIRST_EVENT];
    if (first > extent.first_kept)
      extent.first_kept = first < extent.events ? first : extent.events;
  }
  return extent;
}
