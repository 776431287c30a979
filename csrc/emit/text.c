#include "emit/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#define REPLACEMENT "\xEF\xBF\xBD"

/* The length of the character at `text`, or 0 if it is cut off, overlong, a surrogate or beyond
 * Unicode. */
static size_t utf8_decode(const char *text, size_t size, uint32_t *code) {
  static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text;
  *code = bytes[0];
  if (*code < 0x80) return 1;
  size_t length = 2 + (*code >= 0xE0) + (*code >= 0xF0);
  if (*code < 0xC0 || *code > 0xF4 || length > size) return 0;
  *code &= 0xFFU >> (length + 1);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
    *code = *code << 6 | (bytes[i] & 0x3F);
  }
  bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
  return *code < smallest[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

/* What to write in place of an ASCII byte, or NULL to keep it. */
typedef const char *Escape(uint32_t byte, char scratch[8]);

static void add_escaped(Buffer *out, const char *text, size_t size, Escape *escape) {
  size_t kept_from = 0;
  for (size_t at = 0; at < size;) {
    char scratch[8];
    uint32_t code;
    size_t length = utf8_decode(text + at, size - at, &code);
    const char *instead = length == 0 ? REPLACEMENT : NULL;
    if (length == 1 && escape) instead = escape(code, scratch);
    if (instead) {
      buffer_add(out, text + kept_from, at - kept_from);
      buffer_add_text(out, instead);
      kept_from = ++at;
    } else {
      at += length;
    }
  }
  buffer_add(out, text + kept_from, size - kept_from);
}

void text_add_utf8(Buffer *out, const char *text, size_t size) {
  add_escaped(out, text, size, NULL);
}

static const char *escape_json(uint32_t byte, char scratch[8]) {
  if (byte == '"') return "\\\"";
  if (byte == '\\') return "\\\\";
  if (byte >= ' ' && byte != 0x7F) return NULL;
  if (byte == '\n') return "\\n";
  if (byte == '\r') return "\\r";
  if (byte == '\t') return "\\t";
  (void)snprintf(scratch, 8, "\\u%04x", byte & 0xFF);
  return scratch;
}

/* Most text needs no escape. False, having added nothing, for text that may. */
static bool add_plain_json(Buffer *out, const char *text, size_t size) {
  if (!buffer_reserve(out, size + 2)) return true;
  char *copy = out->bytes + out->size;
  for (size_t i = 0; i < size; i++) {
    unsigned char byte = (unsigned char)text[i];
    if (byte < ' ' || byte >= 0x7F || byte == '"' || byte == '\\') return false;
    copy[i + 1] = (char)byte;
  }
  copy[0] = copy[size + 1] = '"';
  out->size += size + 2;
  return true;
}

void text_add_json(Buffer *out, const char *text, size_t size) {
  if (add_plain_json(out, text, size)) return;
  buffer_add_char(out, '"');
  add_escaped(out, text, size, escape_json);
  buffer_add_char(out, '"');
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is Escape */
static const char *escape_csv(uint32_t byte, char scratch[8]) {
  (void)scratch;
  if (byte == '\0') return REPLACEMENT;
  return byte == '"' ? "\"\"" : NULL;
}

static bool is_one_of(char byte, const char *set) {
  return byte != '\0' && strchr(set, byte);
}

void text_add_csv(Buffer *out, const char *text, size_t size) {
  bool quoted = false;
  for (size_t i = 0; i < size && !quoted; i++) quoted = is_one_of(text[i], ",;\"\t\r\n");
  if (quoted) buffer_add_char(out, '"');
  if (size > 0 && is_one_of(text[0], "=+-@\t\r")) buffer_add_char(out, '\'');
  add_escaped(out, text, size, escape_csv);
  if (quoted) buffer_add_char(out, '"');
}

static locale_t unicode_locale;

static void load_unicode_locale(void) {
  unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

size_t text_width(const char *text, size_t size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_unicode_locale);
  locale_t before = uselocale(unicode_locale); /* this thread only; with none it only asks */
  size_t width = 0;
  for (size_t at = 0; at < size;) {
    uint32_t code;
    size_t length = utf8_decode(text + at, size - at, &code);
    int columns = length == 0 ? 1 : wcwidth((wchar_t)code);
    width += columns < 0 ? 1 : (size_t)columns;
    at += length == 0 ? 1 : length;
  }
  uselocale(before);
  return width;
}
