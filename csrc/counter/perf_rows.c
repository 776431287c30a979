#include "counter/perf_rows.h"

#include <string.h>

#define MAX_FIELDS 24
#define MILLION 1000000

/* A number as perf prints it, exactly. strtod would follow the host's locale. */
typedef struct {
  int64_t whole;
  int64_t millionths;
  bool has_point;
} Decimal;

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool parse_decimal(Span span, Decimal *number) {
  *number = (Decimal){0};
  size_t at = 0;
  for (; at < span.size && is_digit(span.text[at]); at++) {
    if (number->whole > (INT64_MAX - 9) / 10) return false;
    number->whole = number->whole * 10 + (span.text[at] - '0');
  }
  if (at == 0) return false;
  number->has_point = at < span.size && (span.text[at] == '.' || span.text[at] == ',');
  at += number->has_point;
  for (int64_t place = MILLION / 10; at < span.size && is_digit(span.text[at]); at++, place /= 10) {
    number->millionths += place * (span.text[at] - '0');
  }
  return at == span.size;
}

static bool is_number(Span span) {
  return parse_decimal(span, &(Decimal){0});
}

static bool contains(Span span, const char *word) {
  return memmem(span.text, span.size, word, strlen(word)) != NULL;
}

/* Nothing is quoted, but a separator between the slashes of pmu/a=1,b=2/ belongs to the name. */
static int split(Span line, char separator, Span *fields) {
  int count = 0;
  size_t start = 0;
  bool in_terms = false;
  for (size_t at = 0; at <= line.size && count < MAX_FIELDS; at++) {
    if (at < line.size && line.text[at] == '/' && separator == ',') in_terms = !in_terms;
    if (at == line.size || (line.text[at] == separator && !in_terms)) {
      fields[count++] = (Span){line.text + start, at - start};
      start = at + 1;
    }
  }
  return count;
}

/* With a decimal comma and commas between fields, "1,54,msec" is one number and its unit. */
static void join_fraction(Span *fields, int *count, int at) {
  if (at + 1 >= *count || fields[at + 1].size != 2 || !is_number(fields[at]) ||
      !is_number(fields[at + 1]) || contains(fields[at], ".")) {
    return;
  }
  fields[at].size += 3;
  memmove(fields + at + 1, fields + at + 2, (size_t)(--*count - at - 1) * sizeof *fields);
}

static bool parse_value(Span value, Span unit, PerfRow *row) {
  if (value.size > 2 && value.text[0] == '<' && value.text[value.size - 1] == '>') {
    row->absent = (Span){value.text + 1, value.size - 2};
    return true;
  }
  Decimal number;
  if (!parse_decimal(value, &number)) return false;
  /* Old versions print a clock in ms with no unit, and new ones in whole ns with none. */
  bool old_clock = unit.size == 0 && number.has_point && contains(row->event, "-clock");
  if (!contains(unit, "msec") && !old_clock) {
    row->value = number.whole + (number.millionths >= MILLION / 2);
    return true;
  }
  if (number.whole >= INT64_MAX / MILLION) return false;
  row->value = number.whole * MILLION + number.millionths;
  return true;
}

/* Value, unit, event; then perhaps a variance, the run time and the percentage. */
static bool parse_from(Span *fields, int count, PerfRow *row) {
  *row = (PerfRow){.event = fields[2], .run_ns = -1, .share = 1};
  if (is_number(fields[1]) || fields[2].size == 0 || is_number(fields[2]) ||
      !parse_value(fields[0], fields[1], row)) {
    return false;
  }
  int next = count > 3 && contains(fields[3], "%") ? 4 : 3;
  if (next >= count) return true;
  Decimal run;
  Decimal percent;
  if (next + 1 >= count || !parse_decimal(fields[next], &run) ||
      !parse_decimal(fields[next + 1], &percent))
    return false;
  row->run_ns = run.whole;
  row->share = ((double)percent.whole + (double)percent.millionths / MILLION) / 100;
  return true;
}

bool perf_row_parse(Span line, char separator, PerfRow *row) {
  Span fields[MAX_FIELDS];
  if (line.size > 0 && line.text[line.size - 1] == '\r') line.size--;
  int count = line.size > 0 && line.text[0] != '#' ? split(line, separator, fields) : 0;
  if (separator == ',' && count > 2 && contains(fields[2], "msec"))
    join_fraction(fields, &count, 0);
  for (int first = 0; first + 3 <= count && fields[first].size > 0; first++) {
    if (parse_from(fields + first, count - first, row)) return true;
  }
  return false;
}
