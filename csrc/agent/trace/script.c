/* Runs a script in a Lua state of its own, in the way that the manual's section "Lua Standalone"
 * describes. The state that luaperf's command runs in is called the host here.
 *
 * An observer is a table of functions that start, stop and report the counters of `luaperf stat`.
 * For `luaperf profile` it has a recorder instead, and the host gets what its report returns.
 * script.h documents the exported function. */
#include "agent/trace/script.h"

#include <errno.h>
#include <fcntl.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/message.h"
#include "agent/trace/call_labels.h"
#include "agent/trace/script_end.h"
#include "agent/trace/script_locals.h"
#include "agent/trace/trace.h"
#include "agent/vm/puc/hook.h"
#include "trace/write_at_exit.h"

/* The host's stack keeps these strings alive. */
typedef struct {
  Text setup;
  Text chunk;
  const char *interpreter;
  const char **argv;
  bool record_calls;
  bool keep_locals;
  int collector_mode;
} Script;

/* The registry has the luaperf.ScriptObserver under this address, until it has reported. */
static const char OBSERVER_KEY = 0;

/* If the script has a receiver, this is the host. Its argument 1 is the script's table. */
static lua_State *receiving_host;

/* While the script's standard output is diverted, this is the real one. */
static int real_stdout = -1;

/* These are shared with the handler of SIGINT. `running` is the script's state. */
static lua_State *volatile running;
static atomic_bool interrupt_requested;
static atomic_bool interrupt_raised;

/* This is the hook through which Ctrl-C becomes a Lua error. */
static void raise_interrupt(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_clear(L);
  if (script_end_has_begun()) return;
  script_end_cancel();
  interrupt_raised = true;
  luaL_error(L, "interrupted!");
}

/* The first Ctrl-C raises an error in the main coroutine, and a second one ends the process. */
static void on_interrupt(int signal) {
  bool is_second = atomic_exchange(&interrupt_requested, true);
  if (receiving_host && (is_second || script_end_has_begun())) {
    script_end_by_signal(signal);
  } else if (is_second) {
    trace_end_by_signal(signal);
  } else {
    hook_interrupt(running, raise_interrupt);
    trace_end_soon_unless(&interrupt_raised);
    script_end_soon();
  }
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

/* Makes the observer stop, and encodes what its report returns into the Buffer that is argument 1.
 */
static int encode_report(lua_State *L) {
  Buffer *message = lua_touserdata(L, 1);
  tell_observer(L, "stop");
  lua_rawgetp(L, LUA_REGISTRYINDEX, &OBSERVER_KEY);
  lua_getfield(L, 2, "report");
  lua_getfield(L, 2, "counters");
  lua_call(L, 1, LUA_MULTRET);
  message_encode(L, 3, message);
  return message->failed ? bind_out_of_memory(L) : 0;
}

/* Calls the host's receiver, which is argument 1. It gets the values in the Buffer that is argument
 * 2, or else nil and the message that argument 3 points to. */
static int call_receiver(lua_State *host) {
  const Buffer *message = lua_touserdata(host, 2);
  const char *failure = lua_touserdata(host, 3);
  lua_settop(host, 1);
  if (failure) {
    lua_pushnil(host);
    lua_pushstring(host, failure);
  } else {
    message_decode(host, message->bytes, message->size);
  }
  lua_call(host, lua_gettop(host) - 1, 1);
  return 1;
}

/* Returns the text of the error on top of the stack. */
static const char *error_text(lua_State *L) {
  return lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "(no message)";
}

/* Is the ScriptFinisher that hands the observer's report to the host. The host is waiting in
 * script_run, so it can be called. It has its own globals, whatever the script did to its own. */
static bool send_report(lua_State *idle) {
  Buffer message = {0};
  lua_pushcfunction(idle, encode_report);
  lua_pushlightuserdata(idle, &message);
  const char *failure = lua_pcall(idle, 1, 0, 0) == LUA_OK ? NULL : error_text(idle);

  lua_State *host = receiving_host;
  lua_pushcfunction(host, call_receiver);
  lua_getfield(host, 1, "receive");
  lua_pushlightuserdata(host, &message);
  lua_pushlightuserdata(host, (void *)failure);
  if (real_stdout >= 0) dup2(real_stdout, STDOUT_FILENO);
  bool returned = lua_pcall(host, 3, 1, 0) == LUA_OK;
  if (real_stdout >= 0) dup2(STDERR_FILENO, STDOUT_FILENO);
  if (!returned) (void)fprintf(stderr, "luaperf: %s\n", error_text(host));
  bool worked = returned && lua_toboolean(host, -1);
  lua_pop(host, 1);
  buffer_free(&message);
  return worked;
}

/* Stands in for os.exit, which is upvalue 1, and reports first. The argument is checked before the
 * report, because a wrong one raises an error, after which the script may go on. */
static int report_and_exit(lua_State *L) {
  bool is_success = lua_isboolean(L, 1) ? lua_toboolean(L, 1) : luaL_optinteger(L, 1, 0) == 0;
  if (!receiving_host) {
    finish_observing(L);
  } else if (!script_end_finish() && is_success) {
    lua_settop(L, 2);
    lua_pushboolean(L, false);
    lua_replace(L, 1);
  }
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

/* Runs the code in this version's LUA_INIT_5_x or in LUA_INIT, or the file that it names after an
 * "@". A variable's name is the name of its chunk without the "=". */
static void run_lua_init(lua_State *L) {
  const char *chunk_name = "=LUA_INIT_" LUA_VERSION_MAJOR "_" LUA_VERSION_MINOR;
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
  if (script->keep_locals) script_locals_prepare(L);
  set_arg(L, script);
  lua_gc(L, LUA_GCCOLLECT);
  lua_gc(L, script->collector_mode, 0, 0, 0);
  run_lua_init(L);
  load_or_raise(L, script->chunk, script->argv[0]);
  push_arguments(L);
  if (receiving_host) script_end_prepare(L, send_report);
  tell_observer(L, "start");
  if (script->record_calls) return trace_hook_calls(L);
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

/* This is the message handler of call_protected. It adds a traceback, except to an error value that
 * has __tostring. */
static int describe_error(lua_State *L) {
  script_locals_keep(L);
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

/* Releases of Lua start the collector in different modes, so this asks the host's. */
static int collector_mode(lua_State *host) {
  int mode = lua_gc(host, LUA_GCINC, 0, 0, 0);
  return mode == LUA_GCGEN ? LUA_GCGEN : LUA_GCINC;
}

/* Sends what is written to standard output to standard error. Returns 0 or an errno. */
static int divert_stdout(void) {
  real_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (real_stdout < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return errno;
  return 0;
}

int script_run(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  Script script;
  script.setup = push_text_field(L, "setup");
  script.chunk = push_text_field(L, "chunk");
  script.interpreter = push_text_field(L, "interpreter").bytes;
  script.record_calls = lua_getfield(L, 1, "label_call") == LUA_TFUNCTION;
  if (script.record_calls) call_labels_use(L, lua_gettop(L));
  script.keep_locals = bind_flag_field(L, 1, "keep_locals");
  script.collector_mode = collector_mode(L);
  lua_getfield(L, 1, "argv");
  script.argv = bind_push_strings(L, lua_gettop(L));
  if (lua_getfield(L, 1, "receive") == LUA_TFUNCTION) receiving_host = L;
  int error = bind_flag_field(L, 1, "divert_stdout") ? divert_stdout() : 0;
  if (error) return bind_raise(L, error, "cannot divert standard output");
  lua_State *state = luaL_newstate();
  if (!state) return bind_out_of_memory(L);

  running = state;
  /* Without SA_RESTART, Ctrl-C also ends a read that is waiting. */
  struct sigaction action = {.sa_handler = on_interrupt};
  struct sigaction before;
  sigaction(SIGINT, &action, &before);
  bool finished = call_protected(state, start_script, &script);
  bool reported = script_end_finish();
  sigaction(SIGINT, &before, NULL);
  if (script.record_calls) hook_clear(state); /* An error leaves that hook in place. */
  if (!receiving_host) reported = call_protected(state, finish_observing, &script);
  lua_close(state);

  lua_pushboolean(L, finished && reported);
  lua_pushboolean(L, interrupt_requested);
  return 2;
}
