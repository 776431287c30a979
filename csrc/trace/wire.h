/* The bytes of a stream, as Despiker reads them. docs/formats.md has the layout. */
#ifndef LUAPERF_TRACE_WIRE_H
#define LUAPERF_TRACE_WIRE_H

#include "emit/buffer.h"
#include "trace/args.h"

#define WIRE_TICK_NS 100
#define WIRE_MAX_NAME 255
#define WIRE_MAX_DEPTH 640
#define WIRE_MAX_THREADS 1024
#define WIRE_MAX_CHUNKS 216000

/* 1 to 255 bytes, none of them NUL. */
typedef struct {
  uint8_t size;
  char bytes[WIRE_MAX_NAME];
} WireName;

/* One thread's events. Each function moves an earlier time up to `now`. */
typedef struct {
  Buffer bytes;
  uint64_t now;
  uint64_t last_start;
} Wire;

void wire_name(WireName *name, Text text);

static inline bool wire_same_name(const WireName *a, const WireName *b) {
  return a->size == b->size && same_bytes(a->bytes, b->bytes, a->size);
}

void wire_start_zone(Wire *wire, uint64_t time, const WireName *name);
void wire_end_zone(Wire *wire, uint64_t time);

#define BURST_DEPTH 32

/* A run of records in a ring's block. */
typedef struct {
  const uint64_t *block;
  size_t at, words;
  double wire_ticks;      /* in one of the tracer's */
  const WireName *except; /* it ends before a zone of this name */
  size_t begun;
  size_t depth; /* of the zones that it began and did not end */
  Text open[BURST_DEPTH];
} Burst;

/* Adds the starts and ends of plain zones with short names, and stops at any other record. Nearly
 * all are such, and a loop that keeps its state in registers takes a third of the time. */
void wire_add_burst(Wire *wire, Burst *burst);

static inline uint64_t wire_time(uint64_t ticks, double wire_ticks) {
  return (uint64_t)(int64_t)((double)(int64_t)ticks * wire_ticks);
}

/* Only inside a zone. An integer that does not fit in 32 bits becomes a float. */
void wire_variable(Wire *wire, uint64_t time, const WireName *name, Arg value);

/* Adds a chunk to `out`: a checkpoint at `time`, and then the events. */
void wire_chunk(Buffer *out, uint32_t thread, uint64_t time, Text events);

#endif
