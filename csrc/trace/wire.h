/* Writes the bytes of a stream, as Despiker reads them. docs/reference/formats.md has the layout.
 *
 * Despiker is a separate viewer of traces. The wire is the encoded output, and has its own ticks of
 * WIRE_TICK_NS. A variable is a named number, and a checkpoint is an event that gives the time in
 * full. */
#ifndef LUAPERF_TRACE_WIRE_H
#define LUAPERF_TRACE_WIRE_H

#include "base/buffer.h"
#include "trace/args.h"

#define WIRE_TICK_NS 100
#define WIRE_MAX_NAME 255
#define WIRE_MAX_DEPTH 640
#define WIRE_MAX_THREADS 1024
#define WIRE_MAX_CHUNKS 216000

/* A name as it is sent. It has 1 to 255 bytes, and none of them is NUL. */
typedef struct {
  uint8_t size;
  char bytes[WIRE_MAX_NAME];
} WireName;

#define WIRE_NAME(literal) \
  { sizeof(literal) - 1, literal }

/* One thread's encoded events. Time never goes back: an event before `now` is moved up to it. */
typedef struct {
  Buffer bytes;
  uint64_t now;        /* The time of the last event. */
  uint64_t last_start; /* The time at which the last zone started. */
} Wire;

/* Makes a valid name of any text. A long one is cut, each NUL becomes '?', and an empty one becomes
 * "(unnamed)". */
void wire_name(WireName *name, Text text);

static inline bool wire_same_name(const WireName *a, const WireName *b) {
  return a->size == b->size && same_bytes(a->bytes, b->bytes, a->size);
}

/* These add the start of a zone, and the end of the innermost one. `time` is in the wire's
 * ticks. */
void wire_start_zone(Wire *wire, uint64_t time, const WireName *name);
void wire_end_zone(Wire *wire, uint64_t time);

#define RUN_MAX_DEPTH 32

/* Consecutive records of a ring's block that only begin and end zones. */
typedef struct {
  const uint64_t *block;
  size_t at;                 /* The index of the next record. wire_add_run advances it. */
  size_t words;              /* The index at which the block's records end. */
  double wire_ticks;         /* The wire's ticks in one of the tracer's. */
  const WireName *stop_name; /* The run ends before a zone with this name. */

  /* wire_add_run sets these. The counts must start at 0. */
  size_t begun;             /* Counts the zones that began in the run. */
  size_t depth;             /* Counts those of them that did not end in it. */
  Text open[RUN_MAX_DEPTH]; /* The names of those that did not. */
} ZoneRun;

/* Adds the starts and ends of ordinary zones with short names, and stops at any other record.
 * Nearly all records are of that kind, and a loop that keeps its state in registers takes a third
 * of the time of the general path. */
void wire_add_run(Wire *wire, ZoneRun *run);

/* Converts the tracer's ticks to the wire's. */
static inline uint64_t wire_time(uint64_t ticks, double wire_ticks) {
  return (uint64_t)(int64_t)((double)(int64_t)ticks * wire_ticks);
}

/* Adds a variable, which must be inside a zone. An integer that does not fit in 32 bits becomes a
 * float. */
void wire_variable(Wire *wire, uint64_t time, const WireName *name, Arg value);

/* Adds a chunk to `out`: a checkpoint at `time`, and then the events. */
void wire_chunk(Buffer *out, uint32_t thread, uint64_t time, Text events);

#endif
