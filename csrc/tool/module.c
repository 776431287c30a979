/* Opens the module luaperf.core by putting its parts together. */
#include <dlfcn.h>

#include "agent/bind.h"
#include "base/format_version.h"

/* require("luaperf.core") calls this, and gets the module table. */
__attribute__((visibility("default"))) int luaopen_luaperf_core(lua_State *L) {
  luaL_checkversion(L);
  bind_buffer_class(L);
  lua_newtable(L);
  bind_set_integer(L, "FORMAT_VERSION", FORMAT_VERSION);
  /* The headers name the release that the module was built with, which need not be the one that
   * runs. A host need not export this name. */
  lua_pushstring(L, dlsym(RTLD_DEFAULT, "lua_ident"));
  lua_setfield(L, -2, "LUA_IDENT");

  /* The meter counts the lua.* events. It is made first, so that lua_close finalizes it after the
   * objects that use it. */
  bind_meter(L);
  bind_hook(L);

  bind_rows(L);
  bind_sort(L);
  bind_zones(L);
  bind_packed_zones(L);

  bind_counters(L);
  bind_counters_setup(L);
  bind_loop(L);
  bind_perf_rows(L);
  bind_perf_stat(L);
  bind_vendor(L);

  bind_json(L);
  bind_text(L);

  bind_channel(L);
  bind_clock(L);
  bind_fifo(L);
  bind_files(L);
  bind_input(L);
  bind_process(L);
  bind_self(L);
  bind_signals(L);
  bind_terminal(L);

  bind_sampler(L);

  bind_trace(L);
  return 1;
}
