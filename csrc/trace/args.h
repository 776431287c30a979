/* The binary encoding of an event's arguments. An item is a byte with its kind, and then its value
 * if it has one. A table is an ARG_OBJECT or ARG_LIST, its keys and values in turn, and ARG_END. */
#ifndef LUAPERF_TRACE_ARGS_H
#define LUAPERF_TRACE_ARGS_H

#include "trace/ring.h"

#define ARGS_MAX_BYTES 2048
#define ARGS_MAX_DEPTH 4

typedef enum {
  ARG_END,
  ARG_FALSE,
  ARG_TRUE,
  ARG_INTEGER,
  ARG_FLOAT,
  ARG_STRING,
  ARG_OBJECT,
  ARG_LIST
} ArgKind;

/* One decoded item. The kind says which of the other fields has its value. */
typedef struct {
  ArgKind kind;
  int64_t integer;
  double real;
  Text text;
} Arg;

typedef struct {
  size_t size;
  char bytes[ARGS_MAX_BYTES];
} Args;

/* Appends an item. The caller must have checked that args_size(arg) bytes are free. */
void args_add(Args *args, Arg arg);

/* Returns the size of an item's encoding. */
static inline size_t args_size(Arg arg) {
  if (arg.kind == ARG_STRING) return 1 + sizeof(uint16_t) + arg.text.size;
  if (arg.kind == ARG_INTEGER || arg.kind == ARG_FLOAT) return 1 + sizeof arg.integer;
  return 1;
}

/* Removes the first item from `rest` and returns it. Returns ARG_END once nothing is left. */
Arg args_next(Text *rest);

/* Returns whether args_next would stay within bytes that come from another process. */
bool args_are_whole(Text encoded);

/* Returns the first item of `encoded`. */
static inline Arg args_first(Text encoded) {
  return args_next(&encoded);
}

static inline Text args_text(const Args *args) {
  return (Text){args->bytes, args->size};
}

/* Sets `args` to those of a counter event, {value = value}. Returns false, and leaves them alone,
 * if the value is not finite. */
bool args_of_counter(Args *args, Arg value);

/* Returns the value that args_of_counter encoded. */
static inline Arg args_counter_value(Text encoded) {
  args_next(&encoded); /* Skips the start of the table. */
  args_next(&encoded); /* Skips the key. */
  return args_next(&encoded);
}

#endif
