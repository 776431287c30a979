/* Runs libFuzzer on each parser that is written in C, and on the encoders that take any bytes. The
 * environment variable PARSER says which one. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "agent/bind.h"
#include "base/io.h"
#include "base/number.h"
#include "base/text.h"
#include "tool/zone_parser.h"
#include "trace/wire.h"

int luaopen_luaperf_agent_core(lua_State *L);

static void require(bool condition) {
  if (!condition) abort();
}

static bool is_inside(const char *part, size_t size, Text whole) {
  return size == 0 || (part >= whole.bytes && part + size <= whole.bytes + whole.size);
}

static void simple_zones(Text input) {
  SimpleZone zone;
  size_t size = parse_simple_zone(input, &zone);
  require(size <= input.size);
  if (size == 0) return;
  require(is_inside(zone.name.bytes, zone.name.size, input));
  require(input.bytes[size - 1] == '}');
  require(zone.start_ns >= 0);
  require(zone.start_ns + zone.duration_ns >= zone.start_ns);
}

static void text(Text input) {
  Buffer once = {0};
  Buffer twice = {0};
  text_add_utf8(&once, input.bytes, input.size);
  text_add_utf8(&twice, once.size ? once.bytes : "", once.size);
  require(once.size == twice.size);
  require(text_width(input.bytes, input.size) <= 2 * input.size);
  once.size = 0;
  text_add_json(&once, input.bytes, input.size);
  for (size_t i = 0; i < once.size; i++) require((uint8_t)once.bytes[i] >= ' ');
  text_add_csv(&twice, input.bytes, input.size);
  buffer_free(&once);
  buffer_free(&twice);
  WireName name;
  wire_name(&name, input);
  require(name.size > 0);
  require(!memchr(name.bytes, 0, name.size));
}

static void numbers(Text input) {
  double value = 0;
  memcpy(&value, input.bytes, input.size < sizeof value ? input.size : sizeof value);
  if (!isfinite(value)) return;
  Buffer out = {0};
  number_add_float(&out, value);
  buffer_add_char(&out, '\0');
  require(strtod(out.bytes, NULL) == value);
  buffer_free(&out);
}

/* The measured code can corrupt what a worker sends. Receiving that may raise, but not crash. */
static void messages(Text input) {
  lua_State *L = luaL_newstate();
  luaL_requiref(L, "luaperf.agent.core", luaopen_luaperf_agent_core, 0);
  lua_getfield(L, 1, "channel_pair");
  lua_call(L, 0, 2);
  int fd = bind_channel_fd(L, 3);
  uint32_t header = (uint32_t)input.size;
  io_write(fd, &header, sizeof header);
  io_write(fd, input.bytes, input.size);
  lua_getfield(L, 2, "receive");
  lua_pushvalue(L, 2);
  (void)lua_pcall(L, 1, LUA_MULTRET, 0);
  lua_close(L);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const struct {
    const char *name;
    void (*parse)(Text input);
  } parsers[] = {
      {"simple_zones", simple_zones}, {"text", text}, {"numbers", numbers}, {"messages", messages}};
  const char *wanted = getenv("PARSER");
  if (!wanted) abort();
  for (size_t i = 0; i < sizeof parsers / sizeof *parsers; i++) {
    if (strcmp(wanted, parsers[i].name) != 0) continue;
    parsers[i].parse((Text){(const char *)data, size});
    return 0;
  }
  abort();
}
