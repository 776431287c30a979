/* Numbers distinct keys from 0, in the order in which they are added. All keys of one numbering
 * have one size, which is a multiple of 8, and no padding. All zeroes is an empty numbering. */
#ifndef LUAPERF_BASE_NUMBERING_H
#define LUAPERF_BASE_NUMBERING_H

#include <stdint.h>

#include "base/buffer.h"

#define NO_NUMBER UINT32_MAX

typedef struct {
  Buffer keys; /* In the order of their numbers. */
  uint32_t count;
  uint32_t *slots; /* Each has a number plus 1, or 0. */
  size_t slot_count;
} Numbering;

/* Returns a key's number. A new key is added if `may_add` is set. Returns NO_NUMBER if it is not,
 * or if memory runs out, which sets `keys.failed`. */
uint32_t numbering_of(Numbering *numbering, const void *key, size_t size, bool may_add);

/* Frees all but the keys. No number can be asked for afterwards. */
void numbering_keep_keys(Numbering *numbering);

void numbering_free(Numbering *numbering);

#endif
