/* The ring buffer that holds one thread's records. That thread writes with no lock, and any other
 * thread may read at the same time.
 *
 * A record is one or more words that start with a Tag. A blob is a record that holds bytes, such
 * as a name. An event's ordinal is the count of the events before it.
 *
 * A ring is a queue of blocks of 64-bit words. Each block can be read alone: a name is stored in
 * every block that uses it, and events refer to it by its offset. So dropping the oldest block
 * frees its names too, and there is no table of names that could grow.
 *
 * A block starts with its number and the ordinal of its first event. The writer changes the number
 * first when it reuses a block, and every word is stored with release and loaded with acquire
 * ordering. So a reader that copies a block, and then finds the number unchanged, knows that the
 * copy has no word from the block's next use. */
#ifndef LUAPERF_TRACE_RING_H
#define LUAPERF_TRACE_RING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"

/* Marks the functions that record an ordinary zone, where one call would be a tenth of the cost. */
#define TRACE_INLINE static inline __attribute__((always_inline))
#define TRACE_LIKELY(condition) __builtin_expect(condition, true)
#define TRACE_UNLIKELY(condition) __builtin_expect(condition, false)

#define BLOCK_WORDS 8192
#define BLOCK_BYTES (BLOCK_WORDS * sizeof(uint64_t))
#define NAME_CACHE_BITS 10

/* The indexes of a block's first words. Its records start at BLOCK_HEADER. */
enum { BLOCK_NUMBER, BLOCK_FIRST_EVENT, BLOCK_HEADER };

/* The kind of a record, which is in the low four bits of its first word. The other bits of that
 * word are the payload. The order matters: readers compare tags with TAG_END and TAG_BEGIN. */
typedef enum {
  TAG_NO_MORE, /* This block has no more records. */
  TAG_BLOB,    /* Bytes follow. The payload is their size << 2, and two flags. */
  TAG_TRACK,   /* The payload is the coroutine of the next records, or 0 for the thread itself. */
  TAG_SAMPLE,  /* The payload is the offset of a blob with the gauges of the next zone to end. */
  TAG_NUMBER,  /* The payload numbers the frame that ends next. A budget leaves other frames out. */
  TAG_CUT,     /* Tracing stopped at the ticks in the payload, so every open zone ends. */
  TAG_GAP,     /* A frame was discarded, so the open zones of other tracks end. */
  TAG_SWITCH,  /* The payload is a time in ticks, with a Switch in place of its lowest two bits. */

  /* From here on, the payload is a time in ticks. These three end a zone. */
  TAG_END,
  TAG_END_UNCLOSED,
  TAG_END_ERROR, /* Its payload is UNKNOWN_TICKS if the moment of the error is not known. */

  /* These are events. They have a second word, which holds the offsets of four blobs. */
  TAG_BEGIN,
  TAG_INSTANT,
  TAG_COUNTER,
  TAG_ASYNC_BEGIN,
  TAG_ASYNC_END,
} Tag;

/* What happened to the coroutine of the current track. */
typedef enum {
  SWITCH_RESUME,  /* It runs, and its next yield will be recorded. */
  SWITCH_SUSPEND, /* It has yielded or ended. */
  SWITCH_UNSEEN,  /* Some of its yields or resumes are not recorded. */
} Switch;

#define UNKNOWN_TICKS 0
#define SWITCH_MASK UINT64_C(3)
#define TAG_BITS 4
#define BLOB_SIZE_SHIFT (TAG_BITS + 2)
#define EVENT_WORDS 2

/* Where the 16-bit offsets are in an event's second word. The name's is in the lowest bits. The
 * extra blob has a zone's gauges, or an async span's id. An offset of 0 means no blob. */
enum { CATEGORY_SHIFT = 16, ARGS_SHIFT = 32, EXTRA_SHIFT = 48 };

/* A position in a ring is a block's number times BLOCK_WORDS, plus an index in that block. */
typedef struct {
  /* Only the writing thread uses these fields. */
  uint64_t *block;         /* The block that is being written. */
  uint64_t used;           /* The words written in that block. */
  uint64_t base;           /* The position of that block's first word. */
  uint64_t events;         /* The events written so far, with those that were dropped since. */
  uint64_t track;          /* The track that the next record belongs to. */
  uint64_t publish_from;   /* Records before this tick stay unpublished, and can be taken back. */
  uint64_t events_held_at; /* The value of `events` when publish_from was set. */
  uint64_t capacity;       /* How many of the newest events to keep. */
  bool is_shared;          /* Whether its slots and blocks are in the arena. */

  /* Readers share these fields, through atomic operations. */
  uint64_t published; /* The position up to which readers may look. */
  uint64_t oldest;    /* The number of the oldest block. */
  uint64_t slot_count;
  uint64_t **slots; /* The blocks, by their number modulo slot_count. */

  /* The offsets of the names in the current block, by a hash of the caller's pointer. A look-up
   * also compares the bytes, so the caller may reuse a pointer for another name. */
  uint16_t names[1 << NAME_CACHE_BITS];
} Ring;

/* Prepares a zeroed ring. Returns false when out of memory. */
bool ring_open(Ring *ring, uint64_t capacity, bool is_shared);
void ring_free(Ring *ring);

/* Moves on to the next block. It cannot fail, because it can always reuse the oldest block. */
void ring_next_block(Ring *ring);

/* Takes back all that is not published. Returns false if some of it has been dropped already. */
bool ring_rewind(Ring *ring);

/* Both add a blob and return its offset. The caller must have reserved room. A name is also put in
 * the cache that ring_find_name searches. */
uint64_t ring_add_blob(Ring *ring, Text text, unsigned flags);
uint64_t ring_add_name(Ring *ring, Text name, unsigned flags);

/* Copies the first `words` of a block for a reader. Returns false if the block has been reused. */
bool ring_copy_block(const Ring *ring, uint64_t number, uint64_t *copy, size_t words);

/* Does the same for what was found in the block's slot, which may be NULL. */
bool block_copy(const uint64_t *block, uint64_t number, uint64_t *copy, size_t words);

/* Returns the words that a blob of `size` bytes takes, with its first word. */
static inline size_t blob_words(size_t size) {
  return 1 + (size + 7) / 8;
}

static inline Text blob_text(const uint64_t *blob) {
  return (Text){(const char *)(blob + 1), *blob >> BLOB_SIZE_SHIFT};
}

static inline unsigned blob_flags(const uint64_t *blob) {
  return *blob >> TAG_BITS & 3;
}

/* Returns the bytes of the blob whose offset is in the low 16 bits. They are empty for offset 0. */
static inline Text block_text(const uint64_t *block, uint64_t offset) {
  offset &= UINT16_MAX;
  return offset ? blob_text(block + offset) : (Text){"", 0};
}

/* Returns the first word of a record. */
TRACE_INLINE uint64_t record_word(Tag tag, uint64_t payload) {
  return payload << TAG_BITS | tag;
}

static inline Tag record_tag(uint64_t word) {
  return word & ((1 << TAG_BITS) - 1);
}

static inline uint64_t record_payload(uint64_t word) {
  return word >> TAG_BITS;
}

/* Returns the length in words of the record that starts with `word`. */
static inline size_t record_words(uint64_t word) {
  Tag tag = record_tag(word);
  if (tag == TAG_BLOB) return blob_words(word >> BLOB_SIZE_SHIFT);
  return tag >= TAG_BEGIN ? EVENT_WORDS : 1;
}

/* Returns whether `words` fit in the current block, whose last word is kept for TAG_NO_MORE. */
TRACE_INLINE bool ring_has_room(const Ring *ring, size_t words) {
  return ring->used + words < BLOCK_WORDS;
}

static inline void ring_reserve(Ring *ring, size_t words) {
  if (TRACE_UNLIKELY(!ring_has_room(ring, words))) ring_next_block(ring);
}

/* Adds one word. The caller must have reserved room. */
static inline void ring_add(Ring *ring, uint64_t word) {
  __atomic_store_n(&ring->block[ring->used++], word, __ATOMIC_RELEASE);
}

/* Lets readers see all that is written, unless `ticks` is before publish_from. */
static inline void ring_publish(Ring *ring, uint64_t ticks) {
  if (ticks >= ring->publish_from) {
    __atomic_store_n(&ring->published, ring->base + ring->used, __ATOMIC_RELEASE);
  }
}

/* Returns a Fibonacci hash of `bits` bits. */
TRACE_INLINE size_t pointer_hash(const void *pointer, int bits) {
  return (size_t)((uintptr_t)pointer * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

/* Returns the bits in which two runs of at most 8 bytes differ. */
TRACE_INLINE uint64_t differing_bits(const char *a, const char *b, size_t size) {
  uint64_t x = 0;
  uint64_t y = 0;
  memcpy(&x, a, size);
  memcpy(&y, b, size);
  return x ^ y;
}

/* Compares the first and the last `width` bytes. They cover all when size <= 2 * width. */
TRACE_INLINE bool same_ends(const char *a, const char *b, size_t size, size_t width) {
  uint64_t first = differing_bits(a, b, width);
  uint64_t last = differing_bits(a + size - width, b + size - width, width);
  return (first | last) == 0;
}

/* Most names are so short that calling memcmp would cost more than comparing them. */
TRACE_INLINE bool same_bytes(const char *a, const char *b, size_t size) {
  if (size > 16) return memcmp(a, b, size) == 0;
  if (size >= 8) return same_ends(a, b, size, 8);
  if (size >= 4) return same_ends(a, b, size, 4);
  if (size == 0) return true;
  return a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1];
}

TRACE_INLINE bool ring_has_name_at(const Ring *ring, uint64_t offset, Text name) {
  Text stored = blob_text(ring->block + offset);
  return offset != 0 && stored.size == name.size && same_bytes(stored.bytes, name.bytes, name.size);
}

/* Returns the offset of a name in the current block, or 0. The cache has two places for a hash. */
TRACE_INLINE uint64_t ring_find_name(const Ring *ring, Text name) {
  size_t hash = pointer_hash(name.bytes, NAME_CACHE_BITS);
  if (ring_has_name_at(ring, ring->names[hash], name)) return ring->names[hash];
  if (ring_has_name_at(ring, ring->names[hash ^ 1], name)) return ring->names[hash ^ 1];
  return 0;
}

#endif
