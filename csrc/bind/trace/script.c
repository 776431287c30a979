/* Runs a script in a Lua state of its own, in the way that the manual's section "Lua Standalone"
 * describes. The state that luaperf's command runs in is called the host here.
 *
 * An observer is a table of functions that start, stop and report the counters of `luaperf stat`.
 * script.h documents the exported function. */
#include "bind/trace/script.h"

#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/trace/trace.h"
#include "bind/vm/hook.h"
#include "trace/write_at_exit.h"

/* The host's stack keeps these strings alive. */
typedef struct {
  Text setup;
  Text chunk;
  const char *interpreter;
  const char **argv;
  bool record_calls;
  int collector_mode;
} Script;

/* The registry has the luaperf.ScriptObserver under this address, until it has reported. */
static const char OBSERVER_KEY = 0;

/* These are shared with the handler of SIGINT. `running` is the script's state. */
static lua_State *volatile running;
static atomic_bool interrupt_requested;
static atomic_bool interrupt_raised;

/* This is the hook through which Ctrl-C becomes a Lua error. */
static void raise_interrupt(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_clear(L);
  interrupt_raised = true;
  luaL_error(L, "interrupted!");
}

/* The first Ctrl-C raises an error in the main coroutine, and a second one ends the process. */
static void on_interrupt(int signal) {
  bool is_second = atomic_exchange(&interrupt_requested, true);
  if (is_second) {
    trace_end_by_signal(signal);
    return;
  }
  hook_interrupt(running, raise_interrupt);
  trace_end_soon_unless(&interrupt_raised);
}

/* Calls a function of the observer with its counters. It does nothing if there is no observer. If
 * `start` returns a message as its second result, this raises that message. */
static void tell_observer(lua_State *L, const char *function) {
  int top = lua_gettop(L);
  luaL_checkstack(L, 4, NULL);
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &OBSERVER_KEY) == LUA_TTABLE) {
    lua_getfield(L, -1, function);
    lua_getfield(L, -2, "counters");
    lua_call(L, 1, 2);
    bool has_message = lua_isstring(L, -1);
    if (has_message && strcmp(function, "start") == 0) lua_error(L);
  }
  lua_settop(L, top);
}

/* Makes the observer stop and report, and then forgets it, so that it reports only once. */
static int finish_observing(lua_State *L) {
  tell_observer(L, "stop");
  tell_observer(L, "report");
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &OBSERVER_KEY);
  return 0;
}

/* Stands in for os.exit, which is upvalue 1, and reports first. The argument is checked before the
 * report, because a wrong one raises an error, after which the script may go on. */
static int report_and_exit(lua_State *L) {
  if (!lua_isboolean(L, 1)) luaL_optinteger(L, 1, 0);
  finish_observing(L);
  return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

static void load_or_raise(lua_State *L, Text code, const char *name) {
  if (luaL_loadbuffer(L, code.bytes, code.size, name) != LUA_OK) lua_error(L);
}

/* Runs luaperf's own code, and keeps the observer if that returns one. */
static void set_up(lua_State *L, const Script *script) {
  load_or_raise(L, script->setup, "=luaperf");
  lua_call(L, 0, 1);
  bool has_observer = lua_istable(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &OBSERVER_KEY);
  if (!has_observer) return;
  lua_getglobal(L, "os");
  lua_getfield(L, -1, "exit");
  lua_pushcclosure(L, report_and_exit, 1);
  lua_setfield(L, -2, "exit");
  lua_pop(L, 1);
}

/* Sets the global `arg`, with the interpreter at -1 and the script at 0. */
static void set_arg(lua_State *L, const Script *script) {
  lua_newtable(L);
  lua_pushstring(L, script->interpreter);
  lua_rawseti(L, -2, -1);
  for (int i = 0; script->argv[i]; i++) {
    lua_pushstring(L, script->argv[i]);
    lua_rawseti(L, -2, i);
  }
  lua_setglobal(L, "arg");
}

/* Runs the code in LUA_INIT_5_4 or LUA_INIT, or the file that it names after an "@". A variable's
 * name is the name of its chunk without the "=". */
static void run_lua_init(lua_State *L) {
  const char *chunk_name = "=LUA_INIT_5_4";
  if (!getenv(chunk_name + 1)) chunk_name = "=LUA_INIT";
  const char *value = getenv(chunk_name + 1);
  if (!value) return;
  if (value[0] != '@') {
    load_or_raise(L, (Text){value, strlen(value)}, chunk_name);
  } else if (luaL_loadfile(L, value + 1) != LUA_OK) {
    lua_error(L);
  }
  lua_call(L, 0, 0);
}

/* The arguments come from the global `arg`, which LUA_INIT may have changed. */
static void push_arguments(lua_State *L) {
  if (lua_getglobal(L, "arg") != LUA_TTABLE) luaL_error(L, "'arg' is not a table");
  int table = lua_gettop(L);
  int count = (int)luaL_len(L, table);
  luaL_checkstack(L, count, "too many arguments");
  for (int i = 1; i <= count; i++) lua_rawgeti(L, table, i);
  lua_remove(L, table);
}

/* This is the only call below the script's main chunk, so tracebacks end as the interpreter's. */
static int start_script(lua_State *L) {
  const Script *script = lua_touserdata(L, 1);
  lua_settop(L, 0);
  luaL_openlibs(L);
  set_up(L, script);
  set_arg(L, script);
  lua_gc(L, LUA_GCCOLLECT);
  lua_gc(L, script->collector_mode, 0, 0, 0);
  run_lua_init(L);
  load_or_raise(L, script->chunk, script->argv[0]);
  push_arguments(L);
  tell_observer(L, "start");
  if (script->record_calls) return trace_hook_calls(L);
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

/* This is the message handler of call_protected. It adds a traceback, except to an error value that
 * has __tostring. */
static int describe_error(lua_State *L) {
  if (!lua_isstring(L, 1)) {
    bool has_text = luaL_callmeta(L, 1, "__tostring") && lua_type(L, -1) == LUA_TSTRING;
    if (has_text) return 1;
    lua_pushfstring(L, "(error object is a %s value)", luaL_typename(L, 1));
    lua_replace(L, 1);
  }
  luaL_traceback(L, L, lua_tostring(L, 1), 1);
  return 1;
}

/* Calls a function with the script as its argument. Prints its error and returns false if it
 * raises. */
static bool call_protected(lua_State *L, lua_CFunction function, Script *script) {
  lua_pushcfunction(L, describe_error);
  lua_pushcfunction(L, function);
  lua_pushlightuserdata(L, script);
  bool finished = lua_pcall(L, 1, 0, 1) == LUA_OK;
  if (!finished) {
    const char *message = lua_tostring(L, -1);
    (void)fprintf(stderr, "%s: %s\n", script->interpreter, message ? message : "(no message)");
  }
  lua_settop(L, 0);
  return finished;
}

/* Returns a string field of argument 1, and leaves it on the stack. */
static Text push_text_field(lua_State *L, const char *key) {
  Text text;
  lua_getfield(L, 1, key);
  text.bytes = luaL_checklstring(L, -1, &text.size);
  return text;
}

/* Releases of Lua 5.4 start the collector in different modes, so this asks the host's. */
static int collector_mode(lua_State *host) {
  int mode = lua_gc(host, LUA_GCINC, 0, 0, 0);
  return mode == LUA_GCGEN ? LUA_GCGEN : LUA_GCINC;
}

int script_run(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  Script script;
  script.setup = push_text_field(L, "setup");
  script.chunk = push_text_field(L, "chunk");
  script.interpreter = push_text_field(L, "interpreter").bytes;
  script.record_calls = bind_flag_field(L, 1, "record_calls");
  script.collector_mode = collector_mode(L);
  lua_getfield(L, 1, "argv");
  script.argv = bind_push_strings(L, lua_gettop(L));
  lua_State *state = luaL_newstate();
  if (!state) return bind_out_of_memory(L);

  running = state;
  /* Without SA_RESTART, Ctrl-C also ends a read that is waiting. */
  struct sigaction action = {.sa_handler = on_interrupt};
  struct sigaction before;
  sigaction(SIGINT, &action, &before);
  bool finished = call_protected(state, start_script, &script);
  sigaction(SIGINT, &before, NULL);
  if (script.record_calls) hook_clear(state); /* An error leaves that hook in place. */
  bool reported = call_protected(state, finish_observing, &script);
  lua_close(state);

  lua_pushboolean(L, finished && reported);
  lua_pushboolean(L, interrupt_requested);
  return 2;
}
