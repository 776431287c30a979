/* Parses one line of `perf stat -x`, from any version of perf and in any locale.
 *
 * perf_rows.h shows such a line, and describes the exported function. */
#include "counter/perf_rows.h"

#include <string.h>

#define MAX_FIELDS 24
#define MILLION 1000000

/* Holds a printed number exactly. strtod is not used, because it follows the host's locale. */
typedef struct {
  int64_t whole;
  int64_t millionths;
  bool has_point;
} Decimal;

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

/* Returns false unless the whole span is a number, with a decimal point or a decimal comma. */
static bool parse_decimal(Span span, Decimal *number) {
  *number = (Decimal){0};
  size_t at = 0;
  while (at < span.size && is_digit(span.text[at])) {
    if (number->whole > (INT64_MAX - 9) / 10) return false;
    number->whole = number->whole * 10 + (span.text[at] - '0');
    at++;
  }
  if (at == 0) return false;
  if (at == span.size) return true;
  if (span.text[at] != '.' && span.text[at] != ',') return false;
  number->has_point = true;
  at++;
  int64_t place = MILLION / 10;
  while (at < span.size && is_digit(span.text[at])) {
    number->millionths += place * (span.text[at] - '0');
    place /= 10;
    at++;
  }
  return at == span.size;
}

static bool is_number(Span span) {
  Decimal unused;
  return parse_decimal(span, &unused);
}

static bool contains(Span span, const char *word) {
  return memmem(span.text, span.size, word, strlen(word)) != NULL;
}

/* Splits a line into fields, and returns their number. perf quotes nothing, but a comma between the
 * slashes of a name such as pmu/a=1,b=2/ belongs to that name. */
static int split(Span line, char separator, Span *fields) {
  int count = 0;
  size_t start = 0;
  bool between_slashes = false;
  for (size_t at = 0; at <= line.size && count < MAX_FIELDS; at++) {
    bool at_end = at == line.size;
    if (!at_end && separator == ',' && line.text[at] == '/') between_slashes = !between_slashes;
    bool ends_field = at_end || (line.text[at] == separator && !between_slashes);
    if (ends_field) {
      fields[count] = (Span){line.text + start, at - start};
      count++;
      start = at + 1;
    }
  }
  return count;
}

/* Returns whether the line starts like "1,54,msec". That is one number with a decimal comma and its
 * unit, in a line that also has commas between its fields. */
static bool starts_with_split_number(const Span *fields, int count) {
  if (count < 3 || !contains(fields[2], "msec")) return false;
  bool has_whole_part = is_number(fields[0]) && !contains(fields[0], ".");
  bool has_two_decimals = is_number(fields[1]) && fields[1].size == 2;
  return has_whole_part && has_two_decimals;
}

/* Makes one field of the first two, and returns the new number of fields. */
static int join_first_fields(Span *fields, int count) {
  fields[0].size += 1 + fields[1].size;
  memmove(fields + 1, fields + 2, (size_t)(count - 2) * sizeof *fields);
  return count - 1;
}

static bool is_in_angle_brackets(Span span) {
  return span.size > 2 && span.text[0] == '<' && span.text[span.size - 1] == '>';
}

/* Sets the row's value, or the reason why it has none, which perf prints like "<not supported>".
 * Returns false if the field is neither. */
static bool parse_value(Span value, Span unit, PerfRow *row) {
  if (is_in_angle_brackets(value)) {
    row->absent = (Span){value.text + 1, value.size - 2};
    return true;
  }
  Decimal number;
  if (!parse_decimal(value, &number)) return false;
  /* When a clock has no unit, old versions of perf mean milliseconds and print a fraction. New ones
   * print whole nanoseconds. */
  bool is_old_clock = unit.size == 0 && number.has_point && contains(row->event, "-clock");
  if (contains(unit, "msec") || is_old_clock) {
    if (number.whole >= INT64_MAX / MILLION) return false;
    row->value = number.whole * MILLION + number.millionths;
  } else {
    bool rounds_up = number.millionths >= MILLION / 2;
    row->value = rounds_up ? number.whole + 1 : number.whole;
  }
  return true;
}

/* Sets how long the event was counted, from the two fields that give a time and a percentage.
 * Returns false unless both are numbers. */
static bool parse_times(Span run_time, Span percentage, PerfRow *row) {
  Decimal run;
  Decimal percent;
  if (!parse_decimal(run_time, &run)) return false;
  if (!parse_decimal(percentage, &percent)) return false;
  row->run_ns = run.whole;
  row->share = ((double)percent.whole + (double)percent.millionths / MILLION) / 100;
  return true;
}

/* Parses a value, a unit and an event. A variance may follow, and then a time and a percentage.
 * Returns false if the fields do not have that form. */
static bool parse_fields(const Span *fields, int count, PerfRow *row) {
  Span value = fields[0];
  Span unit = fields[1];
  Span event = fields[2];
  if (is_number(unit) || event.size == 0 || is_number(event)) return false;
  *row = (PerfRow){.event = event, .run_ns = -1, .share = 1};
  if (!parse_value(value, unit, row)) return false;
  bool has_variance = count > 3 && contains(fields[3], "%");
  int next = has_variance ? 4 : 3;
  if (next == count) return true;
  if (next + 1 == count) return false;
  return parse_times(fields[next], fields[next + 1], row);
}

bool perf_row_parse(Span line, char separator, PerfRow *row) {
  if (line.size > 0 && line.text[line.size - 1] == '\r') line.size--;
  if (line.size == 0 || line.text[0] == '#') return false;
  Span fields[MAX_FIELDS];
  int count = split(line, separator, fields);
  if (separator == ',' && starts_with_split_number(fields, count)) {
    count = join_first_fields(fields, count);
  }
  /* Each field is tried as the value in turn, because other columns may come before it. */
  for (int first = 0; first + 3 <= count && fields[first].size > 0; first++) {
    if (parse_fields(fields + first, count - first, row)) return true;
  }
  return false;
}
