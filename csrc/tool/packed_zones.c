/* Packs zones for the viewer's page, which unpacks them in web/viewer/timeline.js.
 *
 * A number is written four bits to a letter, the lowest bits first. Its last letter is small, and
 * the others are capitals. A signed number n is first made 2n, or -2n - 1 if it is negative. */
#include "tool/tool.h"

/* The arguments of core.pack_zones, and then the names of a zone's fields. */
enum { ZONES = 1, FIRST, LAST, TRACK_IDS, NAME_IDS, PREVIOUS_START };
enum { TRACK = PREVIOUS_START + 1, NAME, START, END, SELF, LEVEL, RECURSIVE, ZONE };

#define ZONE_FIELDS 6
#define MAX_LETTERS 16

static char *put_unsigned(char *out, uint64_t number) {
  for (; number >= 16; number >>= 4) *out++ = (char)('A' + (number & 15));
  *out++ = (char)('a' + number);
  return out;
}

static char *put_signed(char *out, uint64_t number) {
  return put_unsigned(out, (int64_t)number < 0 ? ~(number << 1) : number << 1);
}

/* Pushes a field of the zone. */
static void push_field(lua_State *L, int field) {
  lua_pushvalue(L, field);
  lua_rawget(L, ZONE);
}

static uint64_t integer_field(lua_State *L, int field) {
  push_field(L, field);
  return (uint64_t)lua_tointeger(L, -1);
}

/* Returns the id that the table at `ids` has for a field. Its __index may add one. */
static uint64_t id_of_field(lua_State *L, int field, int ids) {
  push_field(L, field);
  lua_gettable(L, ids);
  return (uint64_t)lua_tointeger(L, -1);
}

/* Each zone becomes its track, name, start, duration, self time and level. A start is given as
 * its distance from the one before, and the level of a recursive zone is negative. */
static int pack_zones(lua_State *L) {
  luaL_checktype(L, ZONES, LUA_TTABLE);
  lua_Integer first = luaL_checkinteger(L, FIRST);
  lua_Integer last = luaL_checkinteger(L, LAST);
  uint64_t previous_start_ns = (uint64_t)luaL_checkinteger(L, PREVIOUS_START);
  lua_settop(L, PREVIOUS_START);
  luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
  static const char *const fields[] = {"track",   "name",  "start_ns", "end_ns",
                                       "self_ns", "level", "recursive"};
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) lua_pushstring(L, fields[i]);
  lua_pushnil(L); /* This holds the place of ZONE, below the buffer. */

  luaL_Buffer packed;
  luaL_buffinit(L, &packed);
  for (lua_Integer i = first; i <= last; i++) {
    char *start = luaL_prepbuffsize(&packed, (size_t)ZONE_FIELDS * MAX_LETTERS);
    int top = lua_gettop(L);
    luaL_argcheck(L, lua_rawgeti(L, ZONES, i) == LUA_TTABLE, ZONES, "not a list of zones");
    lua_replace(L, ZONE);
    uint64_t start_ns = integer_field(L, START);
    uint64_t level = integer_field(L, LEVEL);
    push_field(L, RECURSIVE);
    if (lua_toboolean(L, -1)) level = -level;

    char *out = put_unsigned(start, id_of_field(L, TRACK, TRACK_IDS));
    out = put_unsigned(out, id_of_field(L, NAME, NAME_IDS));
    out = put_signed(out, start_ns - previous_start_ns);
    out = put_unsigned(out, integer_field(L, END) - start_ns);
    out = put_signed(out, integer_field(L, SELF));
    out = put_signed(out, level);
    previous_start_ns = start_ns;
    lua_settop(L, top);
    luaL_addsize(&packed, (size_t)(out - start));
  }
  luaL_pushresult(&packed);
  return 1;
}

void bind_packed_zones(lua_State *L) {
  bind_set_function(L, "pack_zones", pack_zones);
}
