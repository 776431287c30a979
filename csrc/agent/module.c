/* Opens luaperf.agent.core, the C module that is loaded into a measured program. */
#include <dlfcn.h>

#include "agent/bind.h"

__attribute__((visibility("default"))) int luaopen_luaperf_agent_core(lua_State *L) {
  bind_check_lua(L);
  bind_buffer_class(L);
  lua_newtable(L);
  /* The headers name the release that the module was built with, which need not be the one that
   * runs. A host need not export this name. */
  lua_pushstring(L, dlsym(RTLD_DEFAULT, "lua_ident"));
  lua_setfield(L, -2, "LUA_IDENT");
  /* core.null stands for JSON's null in a table, where nil cannot be stored. */
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
#ifdef LUAPERF_ABI
  lua_pushboolean(L, true);
  lua_setfield(L, -2, "IS_FOREIGN");
#endif

  /* The meter counts the lua.* events. It is made first, so that lua_close finalizes it after the
   * objects that use it. */
  bind_meter(L);
  bind_hook(L);
  bind_state(L);

  bind_counters(L);
  bind_counters_setup(L);
  bind_loop(L);
  bind_perf_stat(L);

  bind_channel(L);
  bind_children(L);
  bind_clock(L);
  bind_locale(L);
  bind_process(L);
  bind_reading(L);
  bind_self(L);
  bind_signals(L);

  bind_script(L);
  bind_heap(L);
  bind_sampler(L);
  bind_trace(L);
  return 1;
}
