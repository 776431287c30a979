#include "trace/plain.h"

#define MAX_DIGITS 15

enum { NAME = 1, PHASE = 2, START = 4, DURATION = 8, PID = 16, TID = 32, ALL = 63 };

typedef struct {
  const char *at;
  const char *end;
} Scanner;

static bool take(Scanner *in, char wanted) {
  while (in->at < in->end && (*in->at == ' ' || *in->at == '\n' || *in->at == '\r')) in->at++;
  bool found = in->at < in->end && *in->at == wanted;
  in->at += found;
  return found;
}

static bool take_text(Scanner *in, Text *text) {
  if (!take(in, '"')) return false;
  text->bytes = in->at;
  while (in->at < in->end && *in->at != '"' && *in->at != '\\' && *in->at) in->at++;
  text->size = (size_t)(in->at - text->bytes);
  return in->at < in->end && *in->at++ == '"';
}

/* Returns how many there were. */
static int take_digits(Scanner *in, int most, int64_t *value) {
  int count = 0;
  for (; count < most && in->at < in->end && *in->at >= '0' && *in->at <= '9'; count++)
    *value = *value * 10 + (*in->at++ - '0');
  return count;
}

/* Times 10 to the `decimals`. */
static bool take_number(Scanner *in, int decimals, int64_t *value) {
  *value = 0;
  (void)take(in, ' '); /* skips the spaces */
  if (take_digits(in, MAX_DIGITS, value) == 0) return false;
  if (decimals > 0 && in->at < in->end && *in->at == '.') {
    in->at++;
    decimals -= take_digits(in, decimals, value);
  }
  for (; decimals > 0; decimals--) *value *= 10;
  return true;
}

TRACE_INLINE bool is(Text text, const char *word) {
  return text.size == strlen(word) && memcmp(text.bytes, word, strlen(word)) == 0;
}

size_t plain_zone(Text json, PlainZone *zone) {
  Scanner in = {json.bytes, json.bytes + json.size};
  unsigned seen = 0;
  (void)take(&in, ',');
  if (!take(&in, '{')) return 0;
  do {
    Text key;
    Text word;
    if (!take_text(&in, &key) || !take(&in, ':')) return 0;
    if (is(key, "name") && take_text(&in, &zone->name)) {
      seen |= NAME;
    } else if (is(key, "ph") && take_text(&in, &word) && is(word, "X")) {
      seen |= PHASE;
    } else if (is(key, "ts") && take_number(&in, 3, &zone->start_ns)) {
      seen |= START;
    } else if (is(key, "dur") && take_number(&in, 3, &zone->duration_ns)) {
      seen |= DURATION;
    } else if (is(key, "pid") && take_number(&in, 0, &zone->pid)) {
      seen |= PID;
    } else if (is(key, "tid") && take_number(&in, 0, &zone->tid)) {
      seen |= TID;
    } else if (!is(key, "cat") || !take_text(&in, &word)) {
      return 0;
    }
  } while (take(&in, ','));
  return take(&in, '}') && seen == ALL ? (size_t)(in.at - json.bytes) : 0;
}
