/* Turns any bytes into valid text, and measures and compares text.
 *
 * Each text_add_* function writes U+FFFD for every byte that is not part of valid UTF-8. */
#ifndef LUAPERF_BASE_TEXT_H
#define LUAPERF_BASE_TEXT_H

#include <stddef.h>
#include <string.h>

#include "base/buffer.h"

typedef struct {
  const char *bytes;
  size_t size;
} Text;

/* Writes the text with no quotes and no escapes. */
void text_add_utf8(Buffer *out, const char *text, size_t size);

/* Writes a JSON string, with its quotes. */
void text_add_json(Buffer *out, const char *text, size_t size);

/* Writes a field as RFC 4180 defines it. Text that a spreadsheet would run as a formula gets an
 * apostrophe in front. */
void text_add_csv(Buffer *out, const char *text, size_t size);

/* Returns the number of columns that the text takes on a terminal. */
size_t text_width(const char *text, size_t size);

/* Compares by bytes, and returns a negative number, zero or a positive number as strcmp does. */
static inline int text_compare(const char *a, size_t a_size, const char *b, size_t b_size) {
  size_t common = a_size < b_size ? a_size : b_size;
  /* Most keys differ in their first byte, and that saves the call of memcmp. */
  if (common > 0 && a[0] != b[0]) return (unsigned char)a[0] - (unsigned char)b[0];
  int order = memcmp(a, b, common);
  if (order != 0) return order;
  return (a_size > b_size) - (a_size < b_size);
}

#endif
