/* Any bytes as text: valid UTF-8, quoted for JSON or CSV. */
#ifndef LUAPERF_EMIT_TEXT_H
#define LUAPERF_EMIT_TEXT_H

#include <stddef.h>

#include "emit/buffer.h"

/* Each byte that is not part of valid UTF-8 becomes U+FFFD, here and below. */
void text_add_utf8(Buffer *out, const char *text, size_t size);

void text_add_json(Buffer *out, const char *text, size_t size);

/* An RFC 4180 field. Text that a spreadsheet would run as a formula gets an apostrophe first. */
void text_add_csv(Buffer *out, const char *text, size_t size);

/* Terminal columns. */
size_t text_width(const char *text, size_t size);

#endif
