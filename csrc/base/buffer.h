/* Provides a byte buffer that grows. All zeroes is an empty buffer.
 *
 * Running out of memory sets `failed`, which stays set and makes later additions do nothing. So a
 * writer needs to check only once, at the end. */
#ifndef LUAPERF_BASE_BUFFER_H
#define LUAPERF_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
  char *bytes;
  size_t size;
  size_t capacity;
  bool failed;
} Buffer;

/* Enlarges the buffer to about twice the sum of its size and `extra`. Returns false if the buffer
 * has failed. */
bool buffer_grow(Buffer *buffer, size_t extra);

/* Makes room for `extra` bytes after the first `size`. Returns false if the buffer has failed. */
static inline bool buffer_reserve(Buffer *buffer, size_t extra) {
  if (!buffer->failed && extra <= buffer->capacity - buffer->size) return true;
  return buffer_grow(buffer, extra);
}

/* Appends bytes. */
static inline void buffer_add(Buffer *buffer, const void *bytes, size_t size) {
  if (size == 0) return;
  if (!buffer_reserve(buffer, size)) return;
  memcpy(buffer->bytes + buffer->size, bytes, size);
  buffer->size += size;
}

/* These append a string without its NUL, and one byte. */
void buffer_add_text(Buffer *buffer, const char *text);
void buffer_add_char(Buffer *buffer, char byte);

/* Frees the bytes, and leaves an empty buffer that has not failed. */
void buffer_free(Buffer *buffer);

#endif
