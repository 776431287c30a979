/* A short cut for reading Chrome traces, most of whose events are whole zones with no arguments,
 * escapes or exponents. Anything else is for the JSON library. */
#ifndef LUAPERF_TRACE_PLAIN_H
#define LUAPERF_TRACE_PLAIN_H

#include "trace/ring.h"

typedef struct {
  Text name;
  int64_t start_ns, duration_ns, pid, tid;
} PlainZone;

/* Reads one from the front of `json`, after a comma if there is one. Returns its size, or 0. */
size_t plain_zone(Text json, PlainZone *zone);

#endif
