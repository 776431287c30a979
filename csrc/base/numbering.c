/* It is a hash table with open addressing, at most half full. */
#include "base/numbering.h"

#include <stdlib.h>

#define FIRST_SLOT_COUNT 256
#define MAX_COUNT INT32_MAX

/* Returns the slot that has a key, or else the free one that it would get.
 *
 * The first slot that is tried keeps neighbouring addresses together, which spares the cache. */
static uint32_t *slot_of(const Numbering *numbering, const void *key, size_t size) {
  uint64_t last_word = 0;
  uint64_t hash = 0;
  for (size_t offset = 0; offset < size; offset += sizeof last_word) {
    hash ^= last_word;
    memcpy(&last_word, (const char *)key + offset, sizeof last_word);
    hash = (hash ^ (last_word >> 12)) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 32;
  }
  size_t place = hash + (last_word & 0xFFF) / 16;
  size_t stride = ((hash ^ last_word) * 0x9E3779B97F4A7C15U) >> 32 | 1;
  for (;; place += stride) {
    uint32_t *slot = &numbering->slots[place & (numbering->slot_count - 1)];
    if (!*slot || memcmp(numbering->keys.bytes + (*slot - 1) * size, key, size) == 0) return slot;
  }
}

static bool grow(Numbering *numbering, size_t size) {
  size_t slot_count = numbering->slot_count ? 2 * numbering->slot_count : FIRST_SLOT_COUNT;
  free(numbering->slots);
  numbering->slots = numbering->count < MAX_COUNT ? calloc(slot_count, sizeof(uint32_t)) : NULL;
  numbering->slot_count = slot_count;
  if (!numbering->slots) return false;
  for (uint32_t number = 0; number < numbering->count; number++) {
    *slot_of(numbering, numbering->keys.bytes + number * size, size) = number + 1;
  }
  return true;
}

uint32_t numbering_of(Numbering *numbering, const void *key, size_t size, bool may_add) {
  bool is_full = numbering->count >= numbering->slot_count / 2;
  if (!numbering->keys.failed && is_full && !grow(numbering, size)) numbering->keys.failed = true;
  if (numbering->keys.failed) return NO_NUMBER;
  uint32_t *slot = slot_of(numbering, key, size);
  if (*slot) return *slot - 1;
  if (!may_add) return NO_NUMBER;
  buffer_add(&numbering->keys, key, size);
  if (numbering->keys.failed) return NO_NUMBER;
  *slot = ++numbering->count;
  return *slot - 1;
}

void numbering_keep_keys(Numbering *numbering) {
  free(numbering->slots);
  numbering->slots = NULL;
}

void numbering_free(Numbering *numbering) {
  free(numbering->slots);
  buffer_free(&numbering->keys);
  *numbering = (Numbering){0};
}
