/* Lets Lua look up and list the event names of the CPU's maker. */
#include "counter/vendor.h"

#include "tool/tool.h"

/* Returns "u" for an event that counts only in user space, "k" for only the kernel, or NULL. */
static const char *privilege_modifier(const struct perf_event_attr *attr) {
  if (attr->exclude_kernel) return "u";
  if (attr->exclude_user) return "k";
  return NULL;
}

static int encode_event(lua_State *L) {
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
  lua_pushstring(L, privilege_modifier(&attr));
  return 2;
}

/* Adds an event to the table on top of the stack. */
static void add_event(const char *name, const char *description, void *data) {
  lua_State *L = data;
  lua_pushstring(L, description ? description : "");
  lua_setfield(L, -2, name);
}

static int list_events(lua_State *L) {
  if (!vendor_available()) return 0;
  lua_newtable(L);
  vendor_list(add_event, L);
  return 1;
}

void bind_vendor(lua_State *L) {
  bind_set_function(L, "vendor_encode", encode_event);
  bind_set_function(L, "vendor_events", list_events);
}
