/* Draws the random numbers that keep samples out of step with the program. */
#ifndef LUAPERF_STACK_RANDOM_H
#define LUAPERF_STACK_RANDOM_H

#include <stdint.h>

/* Scrambles a word, so that each bit of the result depends on every bit of it. */
static inline uint64_t random_mix(uint64_t word) {
  word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9U;
  word = (word ^ (word >> 27)) * 0x94D049BB133111EBU;
  return word ^ (word >> 31);
}

/* Returns a number from 0 to `limit` - 1, by SplitMix64. `state` may start with any value. */
static inline int64_t random_below(uint64_t *state, int64_t limit) {
  *state += 0x9E3779B97F4A7C15U;
  return (int64_t)(random_mix(*state) % (uint64_t)limit);
}

#endif
