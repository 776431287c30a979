/* Opens luaperf.core, the tool's C module. Its table also has the functions of the agent's module.
 */
#include "base/format_version.h"
#include "tool/tool.h"

/* Pushes a copy of the table of luaperf.agent.core. */
static void push_agent_functions(lua_State *L) {
  lua_newtable(L);
  lua_getglobal(L, "require");
  lua_pushliteral(L, "luaperf.agent.core");
  lua_call(L, 1, 1);
  for (lua_pushnil(L); lua_next(L, -2);) {
    lua_setfield(L, -4, lua_tostring(L, -2));
  }
  lua_pop(L, 1);
}

__attribute__((visibility("default"))) int luaopen_luaperf_core(lua_State *L) {
  bind_check_lua(L);
  push_agent_functions(L);
  bind_set_integer(L, "FORMAT_VERSION", FORMAT_VERSION);

  bind_attach(L);
  bind_descriptor(L);
  bind_files(L);
  bind_fork(L);
  bind_gzip(L);
  bind_tool_process(L);
  bind_script_run(L);
  bind_symbols(L);
  bind_terminal(L);

  bind_json(L);
  bind_text(L);
  bind_vendor(L);

  bind_rows(L);
  bind_sort(L);
  bind_zones(L);
  bind_packed_zones(L);
  return 1;
}
