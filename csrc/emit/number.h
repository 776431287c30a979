/* Numbers as text, the same in every locale. */
#ifndef LUAPERF_EMIT_NUMBER_H
#define LUAPERF_EMIT_NUMBER_H

#include <stdint.h>

#include "emit/buffer.h"

/* Writes up to 20 digits, and returns their end. */
char *number_put_unsigned(char *at, uint64_t value);

void number_add_integer(Buffer *out, int64_t value);

/* The fewest digits that read back as the finite `value`. Always has a point or an exponent, so
 * that it reads back as a float. */
void number_add_float(Buffer *out, double value);

#endif
