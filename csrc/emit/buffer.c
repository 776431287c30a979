#include "emit/buffer.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool buffer_reserve(Buffer *buffer, size_t extra) {
  if (buffer->failed) return false;
  if (extra <= buffer->capacity - buffer->size) return true;
  size_t capacity = 2 * (buffer->size + extra) + 256;
  char *bytes = extra < SIZE_MAX / 4 - buffer->size ? realloc(buffer->bytes, capacity) : NULL;
  if (!bytes) {
    buffer->failed = true;
    return false;
  }
  buffer->bytes = bytes;
  buffer->capacity = capacity;
  return true;
}

void buffer_add(Buffer *buffer, const void *bytes, size_t size) {
  if (size == 0 || !buffer_reserve(buffer, size)) return;
  memcpy(buffer->bytes + buffer->size, bytes, size);
  buffer->size += size;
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
