/* Vendor event names, from Lua. */
#include "counter/vendor.h"

#include "bind/bind.h"

static int encode(lua_State *L) {
  struct perf_event_attr attr;
  const char *problem = vendor_encode(bind_check_text(L, 1), &attr);
  if (problem) {
    luaL_pushfail(L);
    lua_pushstring(L, problem);
    return 2;
  }
  lua_newtable(L);
  bind_set_integer(L, "type", attr.type);
  bind_set_integer(L, "config", (lua_Integer)attr.config);
  bind_set_integer(L, "config1", (lua_Integer)attr.config1);
  bind_set_integer(L, "config2", (lua_Integer)attr.config2);
  lua_pushstring(L, attr.exclude_kernel ? "u" : attr.exclude_user ? "k" : NULL);
  return 2;
}

static void add_event(const char *name, const char *description, void *data) {
  lua_State *L = data;
  lua_pushstring(L, description ? description : "");
  lua_setfield(L, -2, name);
}

static int list(lua_State *L) {
  if (!vendor_available()) return 0;
  lua_newtable(L);
  vendor_list(add_event, L);
  return 1;
}

void bind_vendor(lua_State *L) {
  luaL_setfuncs(L, (luaL_Reg[]){{"vendor_encode", encode}, {"vendor_events", list}, {NULL, NULL}},
                0);
}
