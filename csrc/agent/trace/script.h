/* Runs the script of `luaperf trace`, `stat` or `profile`. It installs a signal handler, so it is
 * only for luaperf's own processes. lua/types/tracing.lua documents the Lua side. */
#ifndef LUAPERF_AGENT_TRACE_SCRIPT_H
#define LUAPERF_AGENT_TRACE_SCRIPT_H

#include "agent/bind.h"

/* core.run_script(script) runs the script in a new Lua state. Returns whether it finished without
 * an error, and whether Ctrl-C was pressed. */
int script_run(lua_State *L);

#endif
