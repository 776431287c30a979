/* Writes numbers as text, in the same way in every locale. */
#ifndef LUAPERF_BASE_NUMBER_H
#define LUAPERF_BASE_NUMBER_H

#include <stdint.h>

#include "base/buffer.h"

/* Writes up to 20 digits at `at`, and returns the position after the last. */
char *number_put_unsigned(char *at, uint64_t value);

/* Appends an integer in decimal. */
void number_add_integer(Buffer *out, int64_t value);

/* Writes the fewest digits that read back as `value`, which must be finite. The text always has a
 * point or an exponent, so that it reads back as a float. */
void number_add_float(Buffer *out, double value);

#endif
