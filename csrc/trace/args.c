/* Encodes and decodes the items of an event's arguments. */
#include "trace/args.h"

#include <math.h>

void args_add(Args *args, Arg arg) {
  char *at = args->bytes + args->size;
  args->size += args_size(arg);
  *at++ = (char)arg.kind;
  if (arg.kind == ARG_INTEGER) memcpy(at, &arg.integer, sizeof arg.integer);
  if (arg.kind == ARG_FLOAT) memcpy(at, &arg.real, sizeof arg.real);
  if (arg.kind == ARG_STRING) {
    uint16_t size = (uint16_t)arg.text.size;
    memcpy(at, &size, sizeof size);
    memcpy(at + sizeof size, arg.text.bytes, arg.text.size);
  }
}

Arg args_next(Text *rest) {
  if (rest->size == 0) return (Arg){.kind = ARG_END};
  Arg arg = {.kind = (ArgKind)rest->bytes[0]};
  const char *at = rest->bytes + 1;
  if (arg.kind == ARG_INTEGER) memcpy(&arg.integer, at, sizeof arg.integer);
  if (arg.kind == ARG_FLOAT) memcpy(&arg.real, at, sizeof arg.real);
  if (arg.kind == ARG_STRING) {
    uint16_t size;
    memcpy(&size, at, sizeof size);
    arg.text = (Text){at + sizeof size, size};
  }
  rest->bytes += args_size(arg);
  rest->size -= args_size(arg);
  return arg;
}

bool args_are_whole(Text encoded) {
  while (encoded.size > 0) {
    Arg arg = {.kind = (ArgKind)encoded.bytes[0]};
    if (args_size(arg) > encoded.size) return false;
    Text rest = encoded;
    if (args_size(args_next(&rest)) > encoded.size) return false;
    encoded = rest;
  }
  return true;
}

bool args_of_counter(Args *args, Arg value) {
  if (value.kind == ARG_FLOAT && !isfinite(value.real)) return false;
  args->size = 0;
  args_add(args, (Arg){.kind = ARG_OBJECT});
  args_add(args, (Arg){.kind = ARG_STRING, .text = {"value", strlen("value")}});
  args_add(args, value);
  return true;
}
