/* Scans one zone of a Chrome trace. Each take function moves past what it has recognised. */
#include "tool/zone_parser.h"

/* With three decimals more, a number still fits in 64 bits. */
#define MAX_DIGITS 15

/* The members that a zone must have, as bits. */
enum { NAME = 1, TYPE = 2, START = 4, DURATION = 8, PID = 16, TID = 32, ALL = 63 };

typedef struct {
  const char *at;
  const char *end;
} Scanner;

static bool next_is(const Scanner *in, char wanted) {
  return in->at < in->end && *in->at == wanted;
}

static void skip_spaces(Scanner *in) {
  while (in->at < in->end && (*in->at == ' ' || *in->at == '\n' || *in->at == '\r')) in->at++;
}

static bool take(Scanner *in, char wanted) {
  skip_spaces(in);
  if (!next_is(in, wanted)) return false;
  in->at++;
  return true;
}

/* Takes a string that has no escape and no NUL. */
static bool take_text(Scanner *in, Text *text) {
  if (!take(in, '"')) return false;
  text->bytes = in->at;
  while (in->at < in->end && *in->at != '"' && *in->at != '\\' && *in->at) in->at++;
  text->size = (size_t)(in->at - text->bytes);
  if (!next_is(in, '"')) return false;
  in->at++;
  return true;
}

/* Appends up to `most` digits to `value`, and returns how many there were. */
static int take_digits(Scanner *in, int most, int64_t *value) {
  int count = 0;
  while (count < most && in->at < in->end && *in->at >= '0' && *in->at <= '9') {
    int digit = *in->at - '0';
    in->at++;
    *value = *value * 10 + digit;
    count++;
  }
  return count;
}

/* Sets `value` to the next number times 10 to the power of `decimals`. */
static bool take_number(Scanner *in, int decimals, int64_t *value) {
  *value = 0;
  skip_spaces(in);
  if (take_digits(in, MAX_DIGITS, value) == 0) return false;
  if (decimals > 0 && next_is(in, '.')) {
    in->at++;
    decimals -= take_digits(in, decimals, value);
  }
  for (; decimals > 0; decimals--) *value *= 10;
  return true;
}

TRACE_INLINE bool is(Text text, const char *word) {
  return text.size == strlen(word) && memcmp(text.bytes, word, strlen(word)) == 0;
}

/* Takes the value of the member `key`, and adds its bit to `seen`. Returns false for a member or a
 * value that this parser does not handle. */
static bool take_value(Scanner *in, Text key, SimpleZone *zone, unsigned *seen) {
  Text word;
  if (is(key, "name")) {
    *seen |= NAME;
    return take_text(in, &zone->name);
  }
  if (is(key, "ph")) {
    *seen |= TYPE;
    return take_text(in, &word) && is(word, "X");
  }
  if (is(key, "ts")) {
    *seen |= START;
    return take_number(in, 3, &zone->start_ns);
  }
  if (is(key, "dur")) {
    *seen |= DURATION;
    return take_number(in, 3, &zone->duration_ns);
  }
  if (is(key, "pid")) {
    *seen |= PID;
    return take_number(in, 0, &zone->pid);
  }
  if (is(key, "tid")) {
    *seen |= TID;
    return take_number(in, 0, &zone->tid);
  }
  if (is(key, "cat")) return take_text(in, &word);
  return false;
}

size_t parse_simple_zone(Text json, SimpleZone *zone) {
  Scanner in = {json.bytes, json.bytes + json.size};
  unsigned seen = 0;
  (void)take(&in, ',');
  if (!take(&in, '{')) return 0;
  do {
    Text key;
    if (!take_text(&in, &key)) return 0;
    if (!take(&in, ':')) return 0;
    if (!take_value(&in, key, zone, &seen)) return 0;
  } while (take(&in, ','));
  if (!take(&in, '}')) return 0;
  return seen == ALL ? (size_t)(in.at - json.bytes) : 0;
}
