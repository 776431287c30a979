/* One thread's records. That thread writes with no lock, and any other may read meanwhile.
 *
 * A ring is a queue of blocks of 64-bit words. Each block stands alone: a name is stored in every
 * block that uses it, and events point at it by offset. So dropping the oldest block frees its
 * names too, and there is no table of them to grow.
 *
 * A block starts with its number and the ordinal of its first event. A reader copies a block and
 * then checks the number: the writer changes that first when it reuses one. */
#ifndef LUAPERF_TRACE_RING_H
#define LUAPERF_TRACE_RING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* For the path of a plain zone, where a call would be a tenth of the cost. */
#define TRACE_INLINE static inline __attribute__((always_inline))

#define BLOCK_WORDS 8192
#define NAME_CACHE_BITS 10

enum { BLOCK_NUMBER, BLOCK_FIRST_EVENT, BLOCK_HEADER };

/* The low four bits of a record's first word. The comments say what the other bits hold. */
typedef enum {
  TAG_NO_MORE, /* in this block */
  TAG_BLOB,    /* size << 2 and two flags; the bytes follow */
  TAG_TRACK,   /* the coroutine of the records that follow; 0 is the thread itself */
  TAG_SAMPLE,  /* the offset of a blob with the counters at the next end */
  TAG_NUMBER,  /* of the frame that ends next, where a flight recorder has left others out */
  TAG_CUT,     /* ticks: tracing stopped, so every open zone ends */
  TAG_GAP,     /* a frame was discarded, so the open zones of other tracks end */
  TAG_END,     /* ticks, as for all below */
  TAG_END_UNCLOSED,
  TAG_END_ERROR,
  /* Events. A second word has four offsets of blobs, or 0: name, category, arguments, and a zone's
   * counters or an async id. */
  TAG_BEGIN,
  TAG_INSTANT,
  TAG_COUNTER,
  TAG_ASYNC_BEGIN,
  TAG_ASYNC_END,
} Tag;

#define TAG_BITS 4
#define BLOB_SIZE_SHIFT (TAG_BITS + 2)

typedef struct {
  const char *bytes;
  size_t size;
} Text;

typedef struct {
  /* The writer's own. */
  uint64_t *block;
  uint64_t used;   /* words of that block */
  uint64_t base;   /* its number × BLOCK_WORDS; base + used is a position */
  uint64_t events; /* ever begun */
  uint64_t track;
  uint64_t publish_from;   /* ticks; until then, what is written may yet be taken back */
  uint64_t events_held_at; /* `events` when that began */
  uint64_t capacity;       /* events to keep */
  /* Shared, through atomic operations. */
  uint64_t published; /* the position up to which readers may look */
  uint64_t oldest;    /* block number */
  uint64_t slot_count;
  uint64_t **slots; /* by block number, modulo slot_count */
  /* By a hash of the caller's pointer. The bytes are compared, so the pointer may be reused. */
  uint16_t names[1 << NAME_CACHE_BITS];
} Ring;

/* False when out of memory. */
bool ring_open(Ring *ring, uint64_t capacity);
void ring_free(Ring *ring);

void ring_next_block(Ring *ring);

/* Takes back all that is not published. False if part of it has been dropped already. */
bool ring_rewind(Ring *ring);

/* These need room to have been reserved, and return an offset. */
uint64_t ring_add_blob(Ring *ring, Text text, unsigned flags);
uint64_t ring_add_name(Ring *ring, Text name, unsigned flags);

/* For readers: copies the first `words` of a block. False if it has been reused. */
bool ring_copy_block(const Ring *ring, uint64_t number, uint64_t *copy, size_t words);

static inline size_t blob_words(size_t size) {
  return 1 + (size + 7) / 8;
}

static inline Text blob_text(const uint64_t *blob) {
  return (Text){(const char *)(blob + 1), *blob >> BLOB_SIZE_SHIFT};
}

static inline unsigned blob_flags(const uint64_t *blob) {
  return *blob >> TAG_BITS & 3;
}

static inline void ring_reserve(Ring *ring, size_t words) {
  if (__builtin_expect(ring->used + words >= BLOCK_WORDS, false)) ring_next_block(ring);
}

static inline void ring_add(Ring *ring, uint64_t word) {
  __atomic_store_n(&ring->block[ring->used++], word, __ATOMIC_RELEASE);
}

static inline void ring_publish(Ring *ring, uint64_t ticks) {
  if (ticks >= ring->publish_from)
    __atomic_store_n(&ring->published, ring->base + ring->used, __ATOMIC_RELEASE);
}

TRACE_INLINE size_t pointer_hash(const void *pointer, int bits) {
  return (size_t)((uintptr_t)pointer * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

/* The bits in which `size` bytes, at most 8, differ. */
TRACE_INLINE uint64_t difference(const char *a, const char *b, size_t size) {
  uint64_t x = 0;
  uint64_t y = 0;
  memcpy(&x, a, size);
  memcpy(&y, b, size);
  return x ^ y;
}

/* Names are short, and calling memcmp would cost more than comparing them. */
TRACE_INLINE bool same_bytes(const char *a, const char *b, size_t size) {
  if (size > 16) return memcmp(a, b, size) == 0;
  if (size >= 8) return !(difference(a, b, 8) | difference(a + size - 8, b + size - 8, 8));
  if (size >= 4) return !(difference(a, b, 4) | difference(a + size - 4, b + size - 4, 4));
  return size == 0 || (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
}

TRACE_INLINE bool ring_has_name_at(const Ring *ring, uint64_t offset, Text name) {
  Text stored = blob_text(ring->block + offset);
  return offset != 0 && stored.size == name.size && same_bytes(stored.bytes, name.bytes, name.size);
}

/* Its offset in the present block, or 0. */
TRACE_INLINE uint64_t ring_find_name(const Ring *ring, Text name) {
  size_t hash = pointer_hash(name.bytes, NAME_CACHE_BITS);
  if (ring_has_name_at(ring, ring->names[hash], name)) return ring->names[hash];
  return ring_has_name_at(ring, ring->names[hash ^ 1], name) ? ring->names[hash ^ 1] : 0;
}

#endif
