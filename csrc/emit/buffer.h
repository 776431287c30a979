/* A growing byte buffer. Running out of memory sets `failed`, which sticks, so that a writer need
 * check only once, at the end. All zeroes is an empty buffer. */
#ifndef LUAPERF_EMIT_BUFFER_H
#define LUAPERF_EMIT_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
  char *bytes;
  size_t size;
  size_t capacity;
  bool failed;
} Buffer;

bool buffer_grow(Buffer *buffer, size_t extra);

/* Makes room for `extra` bytes after the first `size`. */
static inline bool buffer_reserve(Buffer *buffer, size_t extra) {
  return (!buffer->failed && extra <= buffer->capacity - buffer->size) ||
         buffer_grow(buffer, extra);
}

static inline void buffer_add(Buffer *buffer, const void *bytes, size_t size) {
  if (size == 0 || !buffer_reserve(buffer, size)) return;
  memcpy(buffer->bytes + buffer->size, bytes, size);
  buffer->size += size;
}

void buffer_add_text(Buffer *buffer, const char *text);
void buffer_add_char(Buffer *buffer, char byte);
void buffer_free(Buffer *buffer);

#endif
