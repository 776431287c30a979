/* Runs the script of `luaperf trace`, `stat` or `profile`. It installs a signal handler, so it is
 * only for luaperf's own processes. lua/luaperf/meta/tracing.lua documents the Lua side. */
#ifndef LUAPERF_BIND_TRACE_SCRIPT_H
#define LUAPERF_BIND_TRACE_SCRIPT_H

#include "bind/bind.h"

/* core.run_script(script) runs the script in a new Lua state. Returns whether it finished without
 * an error, and whether Ctrl-C was pressed. */
int script_run(lua_State *L);

#endif
