/* Grows and frees byte buffers. */
#include "base/buffer.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool buffer_grow(Buffer *buffer, size_t extra) {
  if (buffer->failed) return false;
  size_t capacity = 2 * (buffer->size + extra) + 256;
  bool would_overflow = extra >= SIZE_MAX / 4 - buffer->size;
  char *bytes = would_overflow ? NULL : realloc(buffer->bytes, capacity);
  if (!bytes) {
    buffer->failed = true;
    return false;
  }
  buffer->bytes = bytes;
  buffer->capacity = capacity;
  return true;
}

void buffer_add_text(Buffer *buffer, const char *text) {
  buffer_add(buffer, text, strlen(text));
}

void buffer_add_char(Buffer *buffer, char byte) {
  buffer_add(buffer, &byte, 1);
}

void buffer_free(Buffer *buffer) {
  free(buffer->bytes);
  *buffer = (Buffer){0};
}
