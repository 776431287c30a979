/* For those who read a lane while its thread writes: how much of it is there. */
#ifndef LUAPERF_TRACE_EXTENT_H
#define LUAPERF_TRACE_EXTENT_H

#include "trace/record.h"

/* What a lane has published. */
typedef struct {
  uint64_t position;
  uint64_t events;
  uint64_t first_kept; /* the ordinal of the oldest event that is both wanted and there */
  uint64_t cleared;
} Extent;

/* Uses `block`, of BLOCK_WORDS, as scratch. */
Extent lane_extent(const Lane *lane, uint64_t *block);

/* When zones that are still open are taken to end. */
static inline uint64_t tracer_end_ticks(const Tracer *tracer) {
  return tracer->enabled ? ticks_now() : tracer->stopped_at;
}

static inline Tag record_tag(uint64_t word) {
  return word & ((1 << TAG_BITS) - 1);
}

static inline size_t record_words(uint64_t word) {
  Tag tag = record_tag(word);
  return tag == TAG_BLOB ? blob_words(word >> BLOB_SIZE_SHIFT) : 1 + (tag >= TAG_BEGIN);
}

/* The blob at the offset in the low 16 bits; empty for 0. */
static inline Text block_text(const uint64_t *block, uint64_t offset) {
  offset &= UINT16_MAX;
  return offset ? blob_text(block + offset) : (Text){"", 0};
}

#endif
