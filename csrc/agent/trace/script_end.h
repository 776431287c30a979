/* Calls a function once when the script of `luaperf profile` ends, however it does: also at exit(),
 * and on SIGINT, SIGTERM, SIGHUP or SIGPIPE. It installs signal handlers, so it is only for
 * luaperf's own command. In a forked child it does nothing. */
#ifndef LUAPERF_AGENT_TRACE_SCRIPT_END_H
#define LUAPERF_AGENT_TRACE_SCRIPT_END_H

#include "agent/bind.h"

/* Gets an idle coroutine of the script's state, and must not raise. Returns whether it worked. */
typedef bool ScriptFinisher(lua_State *idle);

/* Arranges for `finisher` to be called. `L` is the script's state. This can raise. */
void script_end_prepare(lua_State *L, ScriptFinisher *finisher);

/* Calls the finisher, unless it has been called. Returns false if it failed. If a signal has asked
 * for the end, this does not return. */
bool script_end_finish(void);

/* Returns whether the script is being ended, or has ended. */
bool script_end_has_begun(void);

/* Has the finisher called as soon as the script's state allows, and then ends the process with 128
 * plus the signal's number. This is for that signal's handler to call. */
void script_end_by_signal(int number);

/* Does the same for SIGINT after a short wait, unless script_end_cancel is called by then. A signal
 * handler may call it. */
void script_end_soon(void);
void script_end_cancel(void);

#endif
