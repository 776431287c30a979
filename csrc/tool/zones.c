/* Turns the simple events of a Chrome trace into zones, without decoding them as JSON first. */
#include "tool/tool.h"
#include "tool/zone_parser.h"

/* The arguments of core.add_simple_zones, and then the current track and its list of zones. */
enum { JSON = 1, AT, COUNT, TRACK_OF, TRACK, ZONES };

/* Puts the zone's track at TRACK and that track's list at ZONES. Returns the length of the list. */
static lua_Integer select_track(lua_State *L, const SimpleZone *zone) {
  lua_settop(L, TRACK_OF);
  lua_pushvalue(L, TRACK_OF);
  lua_pushinteger(L, zone->pid);
  lua_pushinteger(L, zone->tid);
  lua_call(L, 2, 1);
  lua_getfield(L, TRACK, "zones");
  return luaL_len(L, ZONES);
}

/* Pushes a luaperf.Zone, with room for the fields that the loader adds. */
static void push_zone(lua_State *L, const SimpleZone *zone, lua_Integer order) {
  lua_createtable(L, 0, 8);
  bind_set_string(L, "name", zone->name.bytes, zone->name.size);
  lua_pushvalue(L, TRACK);
  lua_setfield(L, -2, "track");
  bind_set_integer(L, "start_ns", zone->start_ns);
  bind_set_integer(L, "end_ns", zone->start_ns + zone->duration_ns);
  bind_set_integer(L, "order", order);
}

static int add_simple_zones(lua_State *L) {
  Text json;
  json.bytes = luaL_checklstring(L, JSON, &json.size);
  size_t at = (size_t)luaL_checkinteger(L, AT) - 1;
  lua_Integer event_count = luaL_checkinteger(L, COUNT);
  luaL_argcheck(L, at <= json.size, AT, "out of range");

  lua_Integer last_ns = LUA_MININTEGER;
  lua_Integer track_length = 0;
  SimpleZone previous = {.pid = -1};
  for (;;) {
    SimpleZone zone;
    size_t zone_size = parse_simple_zone((Text){json.bytes + at, json.size - at}, &zone);
    if (zone_size == 0) break;
    bool same_track = zone.pid == previous.pid && zone.tid == previous.tid;
    if (!same_track) track_length = select_track(L, &zone);
    event_count++;
    track_length++;
    push_zone(L, &zone, -event_count);
    lua_seti(L, ZONES, track_length);
    lua_Integer end_ns = zone.start_ns + zone.duration_ns;
    if (end_ns > last_ns) last_ns = end_ns;
    at += zone_size;
    previous = zone;
  }
  lua_pushinteger(L, (lua_Integer)at + 1);
  lua_pushinteger(L, event_count);
  lua_pushinteger(L, last_ns);
  return 3;
}

void bind_zones(lua_State *L) {
  bind_set_function(L, "add_simple_zones", add_simple_zones);
}
