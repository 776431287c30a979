#include "trace/wire.h"

#include <float.h>

#include "trace/bounds.h"

enum { CHECKPOINT, ZONE_START, ZONE_END, INFO, VARIABLE };
enum { INT32 = 1, UINT32, FLOAT32 };

#define CHECKPOINT_BYTES 9
#define LONGEST_EVENT (16 + sizeof(WireName))

/* For `size` of at most 8. False if a byte is NUL. */
TRACE_INLINE bool copy_word(char *to, const char *from, size_t size) {
  const uint64_t ones = UINT64_MAX / 255;
  uint64_t word = ones;
  memcpy(&word, from, size);
  memcpy(to, from, size);
  return !((word - ones) & ~word & ones << 7);
}

void wire_name(WireName *name, Text text) {
  name->size = (uint8_t)text.size;
  if (text.size >= 4 && text.size <= 16) { /* most are, and then two words cover them */
    size_t last = text.size - (text.size < 8 ? 4 : 8);
    if (text.size < 8 ? copy_word(name->bytes, text.bytes, 4) &&
                            copy_word(name->bytes + last, text.bytes + last, 4)
                      : copy_word(name->bytes, text.bytes, 8) &&
                            copy_word(name->bytes + last, text.bytes + last, 8))
      return;
  }
  if (text.size == 0) text = (Text){"(unnamed)", strlen("(unnamed)")};
  size_t size = text.size;
  if (size > WIRE_MAX_NAME) { /* between two characters */
    for (size = WIRE_MAX_NAME; size > WIRE_MAX_NAME - 3 && (text.bytes[size] & 0xc0) == 0x80;)
      size--;
  }
  name->size = (uint8_t)size;
  for (size_t i = 0; i < size; i++) name->bytes[i] = (char)(text.bytes[i] ? text.bytes[i] : '?');
}

static uint8_t *put_groups(uint8_t *at, uint64_t value, int count) {
  for (int i = 0; i < count; i++, value >>= 7) *at++ = (uint8_t)(0x80 | value);
  return at;
}

TRACE_INLINE uint8_t *put_event(uint8_t *first, int id, uint64_t *now, uint64_t time) {
  uint8_t *at = first + 1;
  uint64_t gap = time > *now ? time - *now : 0;
  *now += gap;
  if (gap < 128) { /* with no branch on whether it is 0, which cannot be predicted */
    *at = (uint8_t)(0x80 | gap);
    at += gap != 0;
  } else {
    for (; gap && at - first <= 7; gap >>= 7) *at++ = (uint8_t)(0x80 | gap);
  }
  *first = (uint8_t)((at - first - 1) << 5 | id);
  return at;
}

/* Returns where the rest of the event goes; NULL when out of memory. */
static uint8_t *begin_event(Wire *wire, int id, uint64_t time) {
  if (!buffer_reserve(&wire->bytes, LONGEST_EVENT)) return NULL;
  return put_event((uint8_t *)wire->bytes.bytes + wire->bytes.size, id, &wire->now, time);
}

static void finish_event(Wire *wire, uint8_t *at, const WireName *name) {
  if (name) {
    *at++ = INFO;
    /* A copy of a fixed size needs no call, and there is room for it. */
    name->size < 16 ? memcpy(at, name, 16) : memcpy(at, name, 1 + name->size);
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

__attribute__((noinline, flatten)) void wire_add_burst(Wire *wire, Burst *burst) {
  const uint64_t *block = burst->block;
  const size_t words = burst->words;
  const double wire_ticks = burst->wire_ticks;
  size_t at = burst->at;
  size_t depth = 0;
  if (!buffer_reserve(&wire->bytes, (words - at) * 16 + LONGEST_EVENT)) return;
  uint8_t *out = (uint8_t *)wire->bytes.bytes + wire->bytes.size;
  uint64_t now = wire->now;
  while (at < words) {
    uint64_t word = block[at];
    uint64_t time = wire_time(word >> TAG_BITS, wire_ticks);
    if (record_tag(word) == TAG_END && depth > 0) {
      out = put_event(out, ZONE_END, &now, time);
      depth--;
      at++;
      continue;
    }
    if (record_tag(word) != TAG_BEGIN || depth == BURST_DEPTH) break;
    Text text = block_text(block, block[at + 1]);
    if (text.size > 22) break;
    uint64_t then = now;
    uint8_t *info = put_event(out, ZONE_START, &then, time);
    WireName *name = (WireName *)(info + 1);
    wire_name(name, text);
    if (wire_same_name(name, burst->except)) break;
    *info = INFO;
    out = info + 2 + name->size;
    now = wire->last_start = then;
    burst->open[depth++] = text;
    burst->begun++;
    at += 2;
  }
  wire->bytes.size = (size_t)((char *)out - wire->bytes.bytes);
  wire->now = now;
  burst->at = at;
  burst->depth = depth;
}

void wire_variable(Wire *wire, uint64_t time, const WireName *name, Arg value) {
  /* At a zone's own time, Despiker would take the variable's name for the zone's. */
  uint8_t *at = begin_event(wire, VARIABLE, time > wire->last_start ? time : wire->last_start + 1);
  if (!at) return;
  uint32_t bits = (uint32_t)value.integer;
  if (value.kind == ARG_INTEGER && value.integer >= INT32_MIN && value.integer <= UINT32_MAX) {
    *at++ = value.integer < 0 ? INT32 : UINT32;
  } else {
    double real = value.kind == ARG_INTEGER ? (double)value.integer : value.real;
    float narrow = real > FLT_MAX ? FLT_MAX : real < -FLT_MAX ? -FLT_MAX : (float)real;
    memcpy(&bits, &narrow, sizeof bits);
    *at++ = FLOAT32;
  }
  finish_event(wire, put_groups(at, __builtin_bswap32(bits), 5), name);
}

void wire_chunk(Buffer *out, uint32_t thread, uint64_t time, Text events) {
  const uint32_t header[] = {thread, (uint32_t)(CHECKPOINT_BYTES + events.size)};
  uint8_t checkpoint[CHECKPOINT_BYTES] = {CHECKPOINT};
  put_groups(checkpoint + 1, time, CHECKPOINT_BYTES - 1);
  buffer_add(out, header, sizeof header);
  buffer_add(out, checkpoint, sizeof checkpoint);
  buffer_add(out, events.bytes, events.size);
}
