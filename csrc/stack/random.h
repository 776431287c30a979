/* Scrambles words: for hashes, and for the random numbers that keep samples out of step with the
 * program. */
#ifndef LUAPERF_STACK_RANDOM_H
#define LUAPERF_STACK_RANDOM_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Scrambles a word, so that each bit of the result depends on every bit of it. */
static inline uint64_t random_mix(uint64_t word) {
  word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9U;
  word = (word ^ (word >> 27)) * 0x94D049BB133111EBU;
  return word ^ (word >> 31);
}

/* Adds a word to a hash. */
static inline uint64_t random_hash(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U + 1;
  return hash ^ (hash >> 32);
}

static inline uint64_t random_hash_bytes(uint64_t hash, const char *bytes, size_t size) {
  size_t at = 0;
  for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    hash = random_hash(hash, word);
  }
  uint64_t rest = size;
  for (; at < size; at++) rest = rest << 8 | (unsigned char)bytes[at];
  return random_hash(hash, rest);
}

/* Returns a number from 0 to `limit` - 1, by SplitMix64. `state` may start with any value. */
static inline int64_t random_below(uint64_t *state, int64_t limit) {
  *state += 0x9E3779B97F4A7C15U;
  return (int64_t)(random_mix(*state) % (uint64_t)limit);
}

#endif
