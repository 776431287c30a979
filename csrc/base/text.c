/* Decodes UTF-8, in order to repair it, escape it for JSON or CSV, and measure its width. */
#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

/* U+FFFD, in UTF-8. */
#define REPLACEMENT "\xEF\xBF\xBD"

/* Returns the length of a character of several bytes from its first byte, or 0 if no character
 * starts with that byte. */
static size_t utf8_length(unsigned char first) {
  if (first < 0xC0 || first > 0xF4) return 0;
  if (first < 0xE0) return 2;
  if (first < 0xF0) return 3;
  return 4;
}

/* Sets *code to the first character of the text, and returns its length in bytes. Returns 0 if the
 * character is cut off, overlong, a surrogate or beyond Unicode. */
static size_t utf8_decode(const char *text, size_t size, uint32_t *code) {
  static const uint32_t smallest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text;
  *code = bytes[0];
  if (*code < 0x80) return 1;
  size_t length = utf8_length(bytes[0]);
  if (length == 0 || length > size) return 0;
  /* The first byte starts with `length` ones and a zero, which are not part of the code. */
  *code &= 0xFFU >> (length + 1);
  for (size_t i = 1; i < length; i++) {
    bool is_continuation = (bytes[i] & 0xC0) == 0x80;
    if (!is_continuation) return 0;
    *code = *code << 6 | (bytes[i] & 0x3F);
  }
  bool is_overlong = *code < smallest_of_length[length];
  bool is_surrogate = *code >= 0xD800 && *code <= 0xDFFF;
  if (is_overlong || is_surrogate || *code > 0x10FFFF) return 0;
  return length;
}

/* Returns what to write in place of an ASCII byte, or NULL to keep it. It may use `scratch`. */
typedef const char *Escape(uint32_t byte, char scratch[8]);

/* Writes the text with invalid bytes replaced, and with `escape` applied unless that is NULL. */
static void add_escaped(Buffer *out, const char *text, size_t size, Escape *escape) {
  size_t unwritten = 0; /* The bytes from here to `at` need no change, and are written at once. */
  size_t at = 0;
  while (at < size) {
    char scratch[8];
    uint32_t code;
    size_t length = utf8_decode(text + at, size - at, &code);
    const char *substitute = NULL;
    if (length == 0) substitute = REPLACEMENT;
    if (length == 1 && escape) substitute = escape(code, scratch);
    if (substitute) {
      buffer_add(out, text + unwritten, at - unwritten);
      buffer_add_text(out, substitute);
      at++;
      unwritten = at;
    } else {
      at += length;
    }
  }
  buffer_add(out, text + unwritten, size - unwritten);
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

/* Writes a JSON string quickly if it is printable ASCII that needs no escape, as most text is. For
 * any other text it adds nothing and returns false. If the buffer has failed it returns true,
 * because nothing is left to do. */
static bool add_plain_json(Buffer *out, const char *text, size_t size) {
  if (!buffer_reserve(out, size + 2)) return true;
  char *copy = out->bytes + out->size;
  for (size_t i = 0; i < size; i++) {
    unsigned char byte = (unsigned char)text[i];
    bool is_printable = byte >= ' ' && byte < 0x7F;
    if (!is_printable || byte == '"' || byte == '\\') return false;
    copy[i + 1] = (char)byte;
  }
  copy[0] = '"';
  copy[size + 1] = '"';
  out->size += size + 2;
  return true;
}

void text_add_json(Buffer *out, const char *text, size_t size) {
  if (add_plain_json(out, text, size)) return;
  buffer_add_char(out, '"');
  add_escaped(out, text, size, escape_json);
  buffer_add_char(out, '"');
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it must have the type Escape. */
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
  bool looks_like_formula = size > 0 && is_one_of(text[0], "=+-@\t\r");
  if (quoted) buffer_add_char(out, '"');
  if (looks_like_formula) buffer_add_char(out, '\'');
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
  /* This affects only the calling thread. If the locale is not installed, it changes nothing. */
  locale_t before = uselocale(unicode_locale);
  size_t width = 0;
  size_t at = 0;
  while (at < size) {
    uint32_t code;
    size_t length = utf8_decode(text + at, size - at, &code);
    if (length == 0) {
      width++; /* An invalid byte is shown as U+FFFD. */
      at++;
    } else {
      int columns = wcwidth((wchar_t)code);
      width += columns < 0 ? 1 : (size_t)columns;
      at += length;
    }
  }
  uselocale(before);
  return width;
}
