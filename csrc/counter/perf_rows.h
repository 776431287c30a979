/* The rows that `perf stat -x SEP` prints. */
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
  Span absent;    /* such as "not supported"; empty if there is a value */
  int64_t value;  /* as perf scaled it; a clock's is in ns */
  int64_t run_ns; /* -1 where old versions leave it out */
  double share;   /* of the time that it was counted */
} PerfRow;

/* False for a line that is not a count: a comment, a notice, a row with only a derived metric.
 * Columns before the value, as -I and -A add, are skipped. */
bool perf_row_parse(Span line, char separator, PerfRow *row);

#endif
