/* A fast parser for the commonest event of a Chrome trace: a whole zone with no arguments,
 * escapes or exponents. Any other event is left to the JSON library. */
#ifndef LUAPERF_TOOL_ZONE_PARSER_H
#define LUAPERF_TOOL_ZONE_PARSER_H

#include "trace/ring.h"

typedef struct {
  Text name;
  int64_t start_ns;
  int64_t duration_ns;
  int64_t pid;
  int64_t tid;
} SimpleZone;

/* Parses the event at the front of `json`, after a comma if there is one. Returns the bytes that it
 * took, or 0 if the event is not such a zone. */
size_t parse_simple_zone(Text json, SimpleZone *zone);

#endif
