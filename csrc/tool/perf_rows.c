/* Turns the output of `perf stat -x` into a list of Lua tables. */
#include "counter/perf_rows.h"

#include <string.h>

#include "tool/tool.h"

static void push_row(lua_State *L, const PerfRow *row) {
  lua_newtable(L);
  bind_set_string(L, "event", row->event.text, row->event.size);
  if (row->absent.size > 0) {
    bind_set_string(L, "absent", row->absent.text, row->absent.size);
    return;
  }
  bind_set_integer(L, "value", row->value);
  if (row->run_ns >= 0) bind_set_integer(L, "run_ns", row->run_ns);
  lua_pushnumber(L, row->share);
  lua_setfield(L, -2, "share");
}

/* Removes the first line from `rest`, and returns it without its newline. */
static Span take_line(Span *rest) {
  const char *newline = memchr(rest->text, '\n', rest->size);
  Span line = *rest;
  if (newline) line.size = (size_t)(newline - rest->text);
  size_t taken = newline ? line.size + 1 : line.size;
  rest->text += taken;
  rest->size -= taken;
  return line;
}

/* core.perf_rows(output) returns a table for each line that has an event's count, or the reason why
 * there is none. PerfRow in counter/perf_rows.h explains the fields. */
static int parse_rows(lua_State *L) {
  Span rest;
  rest.text = luaL_checklstring(L, 1, &rest.size);
  lua_newtable(L);
  lua_Integer count = 0;
  while (rest.size > 0) {
    Span line = take_line(&rest);
    char separator = memchr(line.text, '\t', line.size) ? '\t' : ',';
    PerfRow row;
    if (!perf_row_parse(line, separator, &row)) continue;
    count++;
    push_row(L, &row);
    lua_rawseti(L, -2, count);
  }
  return 1;
}

void bind_perf_rows(lua_State *L) {
  bind_set_function(L, "perf_rows", parse_rows);
}
