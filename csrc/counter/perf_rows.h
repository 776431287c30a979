/* Parses the rows that `perf stat -x SEP` prints.
 *
 * A row is one line, with the count of one event. With commas it looks like
 * "1234,,cycles,500000,100.00": the value, its unit, the event, how long it was counted, and which
 * percentage of the time that is. */
#ifndef LUAPERF_COUNTER_PERF_ROWS_H
#define LUAPERF_COUNTER_PERF_ROWS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A piece of a longer text. It does not end in a NUL. */
typedef struct {
  const char *text;
  size_t size;
} Span;

typedef struct {
  Span event;
  Span absent;    /* Why there is no value, such as "not supported". It is empty if there is one. */
  int64_t value;  /* The count as perf scaled it. A clock's value is in nanoseconds. */
  int64_t run_ns; /* How long the event was counted, or -1 where an old perf leaves that out. */
  double share;   /* The share of the time in which the event was counted, from 0 to 1. */
} PerfRow;

/* Fills in `row`, whose spans then point into `line`. Returns false for a line that is not a count,
 * such as a comment, a notice, or a row with only a derived metric. It skips the time and the CPU,
 * which perf's -I and -A print before the value. */
bool perf_row_parse(Span line, char separator, PerfRow *row);

#endif
