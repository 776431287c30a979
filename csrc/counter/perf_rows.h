/* Parses the rows that `perf stat -x SEP` prints. */
#ifndef LUAPERF_COUNTER_PERF_ROWS_H
#define LUAPERF_COUNTER_PERF_ROWS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
 * such as a comment, a notice, or a row with only a derived metric. It skips the columns that -I
 * and -A add before the value. */
bool perf_row_parse(Span line, char separator, PerfRow *row);

#endif
