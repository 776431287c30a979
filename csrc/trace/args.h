/* An event's arguments as they are stored: a table is a kind, its keys and values, and ARG_END. */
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

/* The caller has made sure of args_size(arg) bytes. */
void args_add(Args *args, Arg arg);

static inline size_t args_size(Arg arg) {
  if (arg.kind == ARG_STRING) return 1 + sizeof(uint16_t) + arg.text.size;
  return arg.kind == ARG_INTEGER || arg.kind == ARG_FLOAT ? 1 + sizeof arg.integer : 1;
}

/* Takes one item off the front; ARG_END once nothing is left. */
Arg args_next(Text *rest);

static inline Text args_text(const Args *args) {
  return (Text){args->bytes, args->size};
}

/* The arguments of a counter event. False, and nothing, for a value that is not finite. */
bool args_of_counter(Args *args, Arg value);

#endif
