/* Encodes the names, events and chunks of a stream. */
#include "trace/wire.h"

#include <float.h>

/* The kinds of event, and the types of variable. The two are separate fields, so their numbers may
 * overlap. An INFO event gives the name of the zone or the variable before it. */
enum { CHECKPOINT, ZONE_START, ZONE_END, INFO, VARIABLE };
enum { INT32 = 1, UINT32, FLOAT32 };

#define CHECKPOINT_BYTES 9
#define LONGEST_EVENT (16 + sizeof(WireName))

/* A run takes names up to this size, so that it writes at most RUN_BYTES_PER_WORD for each word
 * that it reads: a start has two words, and becomes up to 8 bytes, and 2 + 22 for its name. */
#define RUN_MAX_NAME 22
#define RUN_BYTES_PER_WORD 16

/* Copies at most 8 bytes. Returns false if one of them is NUL. */
TRACE_INLINE bool copy_word(char *to, const char *from, size_t size) {
  const uint64_t low_bits = UINT64_C(0x0101010101010101);
  const uint64_t high_bits = low_bits << 7;
  uint64_t word = low_bits; /* The bytes beyond `size` must not look like NUL. */
  memcpy(&word, from, size);
  memcpy(to, from, size);
  /* Subtracting 1 from each byte turns a clear high bit on only if some byte is zero. */
  return ((word - low_bits) & ~word & high_bits) == 0;
}

/* Copies the first and the last `width` bytes of a text. Returns false if one of them is NUL. */
TRACE_INLINE bool copy_ends(char *to, Text text, size_t width) {
  size_t last = text.size - width;
  if (!copy_word(to, text.bytes, width)) return false;
  return copy_word(to + last, text.bytes + last, width);
}

/* Returns the size at which to cut a text that is too long, which is between two characters. */
static size_t cut_size(Text text) {
  size_t size = WIRE_MAX_NAME;
  /* In UTF-8, up to 3 bytes of the form 10xxxxxx continue a character. */
  while (size > WIRE_MAX_NAME - 3 && (text.bytes[size] & 0xc0) == 0x80) size--;
  return size;
}

void wire_name(WireName *name, Text text) {
  name->size = (uint8_t)text.size;
  /* Most names have 4 to 16 bytes, which two overlapping copies of a fixed size cover. */
  if (text.size >= 4 && text.size <= 16) {
    bool copied = text.size < 8 ? copy_ends(name->bytes, text, 4) : copy_ends(name->bytes, text, 8);
    if (copied) return;
  }
  if (text.size == 0) text = (Text){"(unnamed)", strlen("(unnamed)")};
  size_t size = text.size > WIRE_MAX_NAME ? cut_size(text) : text.size;
  name->size = (uint8_t)size;
  for (size_t i = 0; i < size; i++) name->bytes[i] = (char)(text.bytes[i] ? text.bytes[i] : '?');
}

/* Writes `count` groups of 7 bits, the lowest first, and returns their end. */
static uint8_t *put_groups(uint8_t *at, uint64_t value, int count) {
  for (int i = 0; i < count; i++) {
    *at++ = (uint8_t)(0x80 | value);
    value >>= 7;
  }
  return at;
}

/* Writes an event's first byte and the ticks since `now`, which it advances. Returns their end. */
TRACE_INLINE uint8_t *put_event(uint8_t *first, int kind, uint64_t *now, uint64_t time) {
  uint8_t *at = first + 1;
  uint64_t gap = time > *now ? time - *now : 0;
  *now += gap;
  if (gap < 128) {
    /* A gap of 0 has no group. That cannot be predicted, so this does not branch on it. */
    *at = (uint8_t)(0x80 | gap);
    at += gap != 0;
  } else {
    for (; gap && at - first <= 7; gap >>= 7) *at++ = (uint8_t)(0x80 | gap);
  }
  /* The first byte has the count of groups in its high 3 bits, and the kind in its low 5. */
  *first = (uint8_t)((at - first - 1) << 5 | kind);
  return at;
}

/* Returns where the rest of the event goes, or NULL when out of memory. */
static uint8_t *begin_event(Wire *wire, int kind, uint64_t time) {
  if (!buffer_reserve(&wire->bytes, LONGEST_EVENT)) return NULL;
  return put_event((uint8_t *)wire->bytes.bytes + wire->bytes.size, kind, &wire->now, time);
}

/* Adds the event's name, unless that is NULL, and makes the event part of the wire. */
static void finish_event(Wire *wire, uint8_t *at, const WireName *name) {
  if (name) {
    *at++ = INFO;
    if (name->size < 16) {
      memcpy(at, name, 16); /* A copy of a fixed size needs no call, and there is room for it. */
    } else {
      memcpy(at, name, 1 + name->size);
    }
    at += 1 + name->size;
  }
  wire->bytes.size = (size_t)((char *)at - wire->bytes.bytes);
}

void wire_start_zone(Wire *wire, uint64_t time, const WireName *name) {
  uint8_t *at = begin_event(wire, ZONE_START, time);
  wire->last_start = wire->now;
  if (at) finish_event(wire, at, name);
}

void wire_end_zone(Wire *wire, uint64_t time) {
  uint8_t *at = begin_event(wire, ZONE_END, time);
  if (at) finish_event(wire, at, NULL);
}

__attribute__((noinline, flatten)) void wire_add_run(Wire *wire, ZoneRun *run) {
  const uint64_t *block = run->block;
  const size_t words = run->words;
  const double wire_ticks = run->wire_ticks;
  size_t at = run->at;
  size_t depth = 0;
  if (!buffer_reserve(&wire->bytes, (words - at) * RUN_BYTES_PER_WORD + LONGEST_EVENT)) return;
  uint8_t *out = (uint8_t *)wire->bytes.bytes + wire->bytes.size;
  uint64_t now = wire->now;
  while (at < words) {
    uint64_t word = block[at];
    uint64_t time = wire_time(record_payload(word), wire_ticks);
    if (record_tag(word) == TAG_END && depth > 0) {
      out = put_event(out, ZONE_END, &now, time);
      depth--;
      at++;
      continue;
    }
    if (record_tag(word) != TAG_BEGIN || depth == RUN_MAX_DEPTH) break;
    Text text = block_text(block, block[at + 1]);
    if (text.size > RUN_MAX_NAME) break;
    /* The start is written in place, and counts only once `out` and `now` move past it. */
    uint64_t start = now;
    uint8_t *info = put_event(out, ZONE_START, &start, time);
    WireName *name = (WireName *)(info + 1);
    wire_name(name, text);
    if (wire_same_name(name, run->stop_name)) break;
    *info = INFO;
    out = info + 2 + name->size;
    now = start;
    wire->last_start = start;
    run->open[depth++] = text;
    run->begun++;
    at += EVENT_WORDS;
  }
  wire->bytes.size = (size_t)((char *)out - wire->bytes.bytes);
  wire->now = now;
  run->at = at;
  run->depth = depth;
}

/* Converts a number to a float, limited to the finite range. */
static float to_float(Arg value) {
  double real = value.kind == ARG_INTEGER ? (double)value.integer : value.real;
  if (real > FLT_MAX) return FLT_MAX;
  if (real < -FLT_MAX) return -FLT_MAX;
  return (float)real;
}

void wire_variable(Wire *wire, uint64_t time, const WireName *name, Arg value) {
  /* At a zone's own time, Despiker would take the variable's name for the zone's. */
  if (time <= wire->last_start) time = wire->last_start + 1;
  uint8_t *at = begin_event(wire, VARIABLE, time);
  if (!at) return;
  uint32_t bits = (uint32_t)value.integer;
  if (value.kind == ARG_INTEGER && value.integer >= INT32_MIN && value.integer <= UINT32_MAX) {
    *at++ = value.integer < 0 ? INT32 : UINT32;
  } else {
    float narrow = to_float(value);
    memcpy(&bits, &narrow, sizeof bits);
    *at++ = FLOAT32;
  }
  at = put_groups(at, __builtin_bswap32(bits), 5);
  finish_event(wire, at, name);
}

void wire_chunk(Buffer *out, uint32_t thread, uint64_t time, Text events) {
  const uint32_t header[] = {thread, (uint32_t)(CHECKPOINT_BYTES + events.size)};
  uint8_t checkpoint[CHECKPOINT_BYTES] = {CHECKPOINT};
  put_groups(checkpoint + 1, time, CHECKPOINT_BYTES - 1);
  buffer_add(out, header, sizeof header);
  buffer_add(out, checkpoint, sizeof checkpoint);
  buffer_add(out, events.bytes, events.size);
}
