/* Tells the agent when a script starts and ends, while the interpreter itself runs that script.
 * lua/types/script.lua describes what Lua sees.
 *
 * The samples and events are in the arena all along. Finishing adds what only running Lua can give:
 * the names of functions, a collected heap, and the counts. So a process that cannot finish still
 * has a result.
 *
 * A signal handler sets a hook, which finishes at the next instruction. A timer checks on that. It
 * is not a thread, because a second thread would make the script's malloc take locks. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/message.h"
#include "agent/vm/hook.h"
#include "agent/vm/interrupt.h"
#include "agent/vm/luajit/running.h"
#include "agent/vm/standard.h"
#include "agent/vm/state.h"
#include "base/arena.h"
#include "base/clock.h"
#include "base/self.h"

#define WATCH_TYPE "luaperf.ScriptWatch"

/* The tool asks for the result with this. It does no harm after an exec, as it is ignored there. */
#define REQUEST_SIGNAL SIGURG

/* The script is unlikely to want this. It gets its handler only when the timer is first needed. */
#define TIMER_SIGNAL (SIGRTMAX - 3)

/* How long a script has to notice Ctrl-C or to reach a hook, and how long flushing may take. */
#define WAIT_MS 400
#define CHECK_MS 50

/* How long finishing may take after a signal. */
#define FINISH_MS 30000

/* A thread that slept between two checks, and ran for less than this, is blocked in a call. */
#define BLOCKED_CPU_NS 2000000

typedef enum { RUNNING, FINISHING, FINISHED, CLOSED } Phase;

static struct {
  lua_State *main;
  lua_State *idle; /* The agent's functions run here. Its first slot has the luaperf.ScriptWatch. */
  Resumers resumers;
  RunningField running; /* Only LuaJIT has it. */
  SavedHook earlier_hook;
  lua_Hook call_hook;
  bool is_in_host;     /* The script's caller is no interpreter, and has no message handler. */
  bool leaves_signals; /* Ctrl-C and the other requests to end are left to the host. */
  bool takes_heap;     /* Whether it must finish before the stack unwinds. */
  pid_t first_pid;
  pid_t tool_pid;
  pid_t timer_pid; /* A forked child has no timer. */
  timer_t timer;

  volatile sig_atomic_t phase;
  volatile sig_atomic_t ending_signal; /* The first that asked for the end, or 0. */
  volatile sig_atomic_t is_asked;      /* Whether a request or a signal awaits its answer. */
  volatile sig_atomic_t marks;         /* Whether the next request is only for a mark. */
  volatile sig_atomic_t is_flushing;
  volatile sig_atomic_t is_interrupting; /* Whether Ctrl-C has yet to become an error. */
  pid_t interrupter;
  int64_t interrupted_ns; /* 0 until the first Ctrl-C. */
  int checks;
  int64_t checked_cpu_ns;
  int64_t checked_sleeps;
} script;

/* The registry keeps the idle coroutine under this address, and the script's sentinel under the
 * next. */
static const char KEYS[2] = {0};

static bool is_main_thread(void) {
  return gettid() == getpid();
}

static void on_timer(int unused);

/* Has the main thread call on_timer. A time of 0 cancels that. */
static void set_timer(int ms) {
  if (script.timer_pid != getpid()) {
    struct sigaction action = {.sa_handler = on_timer, .sa_flags = SA_RESTART | SA_NODEFER};
    struct sigevent event = clock_thread_signal(TIMER_SIGNAL, getpid());
    if (ms == 0 || timer_create(CLOCK_MONOTONIC, &event, &script.timer) != 0) return;
    sigaction(TIMER_SIGNAL, &action, NULL);
    script.timer_pid = getpid();
  }
  struct itimerspec time = {.it_value = clock_timespec(ms * INT64_C(1000000))};
  timer_settime(script.timer, 0, &time, NULL);
}

static void die_of(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  (void)signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &only, NULL);
  (void)raise(number);
  _exit(128 + number);
}

/* Flushing can block, as on a pipe that nobody reads. A forked child does not flush, because its
 * buffers may hold what its parent writes too. */
static void flush_and_die(void) {
  script.is_flushing = true;
  set_timer(WAIT_MS);
  if (getpid() == script.first_pid) (void)fflush(NULL);
  die_of(script.ending_signal);
}

/* Calls a function of the watch with its subject and a flag. An error is dropped. */
static void tell(const char *function, bool flag) {
  lua_State *idle = script.idle;
  if (lua_getfield(idle, 1, function) == LUA_TFUNCTION) {
    lua_getfield(idle, 1, "subject");
    lua_pushboolean(idle, flag);
    lua_pcall(idle, 2, 0, 0);
  }
  lua_settop(idle, 1);
}

/* Does the same. Without `may_collect`, none of the script's finalizers run. */
static void tell_collecting(const char *function, bool may_collect) {
  bool pauses_collector = !may_collect && state_collects(script.idle);
  if (pauses_collector) lua_gc(script.idle, LUA_GCSTOP);
  tell(function, may_collect);
  if (pauses_collector) lua_gc(script.idle, LUA_GCRESTART);
}

/* Finishes, unless that has been done. If a signal has asked for the end, this does not return. */
static void finish(bool may_collect) {
  if (script.phase == FINISHING) return;
  if (script.phase == RUNNING) {
    script.phase = FINISHING;
    set_timer(script.ending_signal ? FINISH_MS : 0);
    tell("stop", false);
    tell_collecting("finish", may_collect);
    script.phase = FINISHED;
  }
  if (script.ending_signal) flush_and_die();
}

/* Answers a request or a signal. The hook and the timer may both come for the same one. */
static void answer(bool may_collect) {
  if (!script.is_asked && !script.ending_signal) return;
  script.is_asked = false;
  if (script.marks && !script.ending_signal && script.phase == RUNNING) {
    script.marks = false;
    set_timer(0);
    script.phase = FINISHING;
    tell_collecting("mark", may_collect);
    script.phase = RUNNING;
    if (!script.is_asked) return;
  }
  finish(may_collect);
}

static void finish_from_hook(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_clear(L);
  answer(true);
}

/* Returns whether the thread has been blocked since the last call. */
static bool check_if_blocked(void) {
  int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
  int64_t sleeps = self_thread_switches().voluntary;
  bool is_blocked =
      cpu_ns - script.checked_cpu_ns < BLOCKED_CPU_NS && sleeps > script.checked_sleeps;
  script.checked_cpu_ns = cpu_ns;
  script.checked_sleeps = sleeps;
  return is_blocked;
}

/* LuaJIT crashes if Lua code runs inside a call that compiled code has made through its FFI. */
static bool may_enter_lua(void) {
  return !state_is_luajit() || (script.running.address && !running_is_in_trace(&script.running));
}

/* Tries to finish, from a signal handler on the main thread.
 *
 * A server may wait in a C function for good, and never reach the hook. Lua is at rest then, so the
 * handler finishes. The script's finalizers could upset that function, so they run only if the
 * process is about to end. Otherwise a heap waits for the hook as long as it can. */
static void try_to_finish(void) {
  bool is_blocked = check_if_blocked() && script.checks > 0 && may_enter_lua();
  bool is_late = script.checks * CHECK_MS >= WAIT_MS;
  script.checks++;
  if (is_blocked && (script.ending_signal || !script.takes_heap || is_late)) {
    answer(script.ending_signal != 0);
  } else if (!is_late) {
    interrupt_with(finish_from_hook);
    set_timer(CHECK_MS);
  } else if (script.ending_signal) {
    flush_and_die();
  }
}

static void begin_to_finish(void) {
  script.checks = 0;
  script.is_asked = true;
  if (script.phase == FINISHING) {
    set_timer(FINISH_MS);
  } else if (is_main_thread()) {
    try_to_finish();
  } else {
    set_timer(1);
  }
}

static void on_timer(int unused) {
  (void)unused;
  int saved_errno = errno;
  if (script.is_interrupting && !script.ending_signal) script.ending_signal = SIGINT;
  bool is_stuck = script.is_flushing || script.phase == FINISHING || script.phase == CLOSED;
  if (is_stuck && script.ending_signal) die_of(script.ending_signal);
  if (script.ending_signal || script.phase == RUNNING) try_to_finish();
  errno = saved_errno;
}

/* This is the hook through which Ctrl-C becomes a Lua error. */
static void raise_interrupt(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_clear(L);
  script.is_interrupting = false;
  set_timer(0);
  if (script.takes_heap || script.ending_signal) finish(true);
  luaL_error(L, "interrupted!");
}

/* The first Ctrl-C raises an error in the main coroutine. Returns false for a later one. A signal
 * to the whole process group comes twice, because the tool passes its own on. */
static bool take_interrupt(pid_t sender) {
  if (script.interrupted_ns) {
    return sender != script.interrupter && clock_now_ns() - script.interrupted_ns < NS_PER_SECOND;
  }
  script.interrupter = sender;
  script.interrupted_ns = clock_now_ns();
  if (script.ending_signal || script.phase == FINISHING) return false;
  script.is_interrupting = true;
  script.checks = 0;
  hook_interrupt(script.main, raise_interrupt);
  set_timer(WAIT_MS);
  return true;
}

static void on_ending_signal(int number, siginfo_t *info, void *context) {
  (void)context;
  int saved_errno = errno;
  if (script.phase == CLOSED) die_of(number);
  bool asks_for_end = number != SIGINT || !take_interrupt(info->si_pid);
  if (asks_for_end && !script.ending_signal) {
    script.ending_signal = number;
    begin_to_finish();
  } else if (asks_for_end && number == SIGINT) {
    /* Other signals often come twice, as from `timeout`. Only a person presses Ctrl-C again. */
    die_of(number);
  }
  errno = saved_errno;
}

static void on_request(int number, siginfo_t *info, void *context) {
  (void)number;
  (void)context;
  int saved_errno = errno;
  bool is_from_tool = info->si_code == SI_USER && info->si_pid == script.tool_pid;
  bool is_ending = script.ending_signal || script.is_interrupting;
  /* A second request is for the result, even if the mark has not been made or is being made. */
  if (is_from_tool && script.is_asked) script.marks = false;
  if (is_from_tool && script.phase == FINISHING) script.is_asked = true;
  if (is_from_tool && script.phase == RUNNING && !is_ending) begin_to_finish();
  errno = saved_errno;
}

static void catch_signal(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  sigaction(number, &action, NULL);
}

/* Without SA_RESTART, a signal also ends a read that is waiting. One that is ignored, as SIGHUP is
 * under nohup, stays so. */
static void catch_ending_signals(void) {
  static const int NUMBERS[] = {SIGTERM, SIGHUP, SIGPIPE};
  for (size_t i = 0; i < sizeof NUMBERS / sizeof *NUMBERS; i++) {
    struct sigaction before;
    sigaction(NUMBERS[i], NULL, &before);
    if (before.sa_handler == SIG_DFL) catch_signal(NUMBERS[i], on_ending_signal, 0);
  }
  catch_signal(SIGINT, on_ending_signal, 0);
}

/* Clears the registers of a Lua call that will not go on, since they may hold stale values. Without
 * debug information, they cannot be told from its locals. */
static void clear_temporaries(lua_State *L, int level) {
  lua_Debug frame;
  if (!lua_getstack(L, level, &frame) || !lua_getinfo(L, "l", &frame) || frame.currentline < 0)
    return;
  for (int i = 1;; i++) {
    const char *name = lua_getlocal(L, &frame, i);
    if (!name) return;
    lua_pop(L, 1);
    if (strcmp(name, LUA_VERSION_NUM >= 504 ? "(temporary)" : "(*temporary)") != 0) continue;
    lua_pushnil(L);
    lua_setlocal(L, &frame, i);
  }
}

/* The main chunk closes a value with this as it ends, while its locals still have their values. An
 * error that comes this far had no message handler, and so is a lack of memory. The stack has gone
 * then, and a collection would free what it held. */
static int finish_at_return(lua_State *L) {
  bool has_returned = lua_isnoneornil(L, 2);
  if (has_returned) clear_temporaries(L, 1);
  finish(has_returned);
  return 0;
}

/* Before 5.4, the main chunk calls the value instead. */
static int finish_at_call(lua_State *L) {
  (void)L;
  finish(true);
  return 0;
}

static void offer_to_main_chunk(lua_State *L) {
  lua_newtable(L);
  lua_newtable(L);
  bind_set_function(L, "__close", finish_at_return);
  bind_set_function(L, "__call", finish_at_call);
  lua_setmetatable(L, -2);
  lua_setfield(L, LUA_REGISTRYINDEX, "luaperf.main_chunk");
}

/* Returns whether the error comes from a function of coroutine.wrap, which from 5.4 on has
 * emptied its coroutine's stack. A collection would free what that held. */
static bool has_unwound_coroutine(lua_State *L) {
  lua_Debug frame;
  if (LUA_VERSION_NUM < 504 || !lua_getstack(L, 1, &frame)) return false;
  lua_getinfo(L, "f", &frame);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  return function && function == script.resumers.wrapped;
}

/* Stands in for the interpreter's message handler, which is upvalue 1. That is called as C, so that
 * its traceback starts at the same level. */
static int finish_at_error(lua_State *L) {
  if (script.interrupted_ns) tell("interrupted", true);
  if (script.takes_heap) {
    clear_temporaries(L, 1);
    finish(!has_unwound_coroutine(L));
  }
  return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

/* The message handler is the last C function in the frame that calls the script. */
static void wrap_message_handler(lua_State *L) {
  lua_Debug caller;
  if (!lua_getstack(L, 1, &caller)) return;
  int found = 0;
  for (int i = 1; lua_getlocal(L, &caller, i); i++) {
    if (lua_iscfunction(L, -1)) found = i;
    lua_pop(L, 1);
  }
  if (!found) return;
  lua_getlocal(L, &caller, found);
  lua_pushcclosure(L, finish_at_error, 1);
  lua_setlocal(L, &caller, found);
}

/* Stands in for os.exit, which is upvalue 1 and may close the state. The argument is checked first,
 * because a wrong one raises an error, after which the script may go on. */
static int finish_and_exit(lua_State *L) {
  if (!lua_isboolean(L, 1)) luaL_optinteger(L, 1, 0);
  finish(true);
  return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

static void wrap_exit(lua_State *L) {
  int top = lua_gettop(L);
  if (lua_getglobal(L, "os") == LUA_TTABLE && lua_getfield(L, -1, "exit") &&
      lua_iscfunction(L, -1)) {
    lua_pushcclosure(L, finish_and_exit, 1);
    lua_setfield(L, -2, "exit");
  }
  lua_settop(L, top);
}

/* Another thread must leave the script's state alone. */
static void finish_at_exit(void) {
  if (is_main_thread() && script.phase == RUNNING) finish(true);
}

/* This is the finalizer of a sentinel. It runs when the state is closed, after the script's own. */
static int finish_at_close(lua_State *L) {
  (void)L;
  finish(false);
  script.phase = CLOSED;
  return 0;
}

/* This is the hook for the interpreter's next call, which is that of the script. */
static void start_script(lua_State *L, lua_Debug *event) {
  hook_restore(L, &script.earlier_hook);
  if (!script.is_in_host) wrap_message_handler(L);
  if (!script.leaves_signals) catch_ending_signals();
  bind_new(L, WATCH_TYPE, 0, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &KEYS[1]);
  if (atexit(finish_at_exit) != 0) bind_out_of_memory(L);
  tell("starting", true); /* This also prepares the idle coroutine for a call. */
  lua_getfield(script.idle, 1, "start");
  lua_getfield(script.idle, 1, "subject");
  lua_xmove(script.idle, L, 2);
  lua_call(L, 1, 2);
  if (lua_isstring(L, -1)) lua_error(L);
  lua_pop(L, 2);
  script.phase = RUNNING;
  if (script.call_hook) {
    hook_set(L, script.call_hook, LUA_MASKCALL | LUA_MASKRET);
    script.call_hook(L, event);
  }
}

/* core.watch_script(watch) */
static int watch_script(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  interrupt_prepare(L);
  script.main = L;
#if LUA_VERSION_NUM == 501
  if (state_is_luajit() && !running_find(L, &script.running)) script.running.address = NULL;
#endif
  script.resumers = standard_resumers(L);
  script.is_in_host = bind_flag_field(L, 1, "is_in_host");
  script.leaves_signals = bind_flag_field(L, 1, "leaves_signals");
  script.takes_heap = bind_flag_field(L, 1, "takes_heap");
  script.marks = bind_flag_field(L, 1, "mark");
  if (script.takes_heap) {
    wrap_exit(L);
    offer_to_main_chunk(L);
  }
  if (lua_getfield(L, 1, "call_hook") == LUA_TLIGHTUSERDATA) {
    script.call_hook = *(const lua_Hook *)lua_touserdata(L, -1);
  }
  script.idle = lua_newthread(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &KEYS[0]);
  hook_clear(script.idle);
  lua_pushvalue(L, 1);
  lua_xmove(L, script.idle, 1);
  bind_class(L, WATCH_TYPE, NULL, finish_at_close);
  lua_gc(L, LUA_GCCOLLECT);
  script.earlier_hook = hook_save(L);
  hook_set(L, start_script, LUA_MASKCALL);
  return 0;
}

/* core.join_arena(descriptor, tool_pid) -> task */
static int join_arena(lua_State *L) {
  const char *task = NULL;
  size_t size = 0;
  int error = arena_join((int)luaL_checkinteger(L, 1), &task, &size);
  if (error) return bind_raise(L, error, "cannot map the memory that is shared with luaperf");
  script.first_pid = getpid();
  script.tool_pid = (pid_t)luaL_checkinteger(L, 2);
  script.phase = FINISHED; /* There is nothing to finish until the script starts. */
  catch_signal(REQUEST_SIGNAL, on_request, SA_RESTART);
  return message_decode(L, task, size);
}

/* core.post(message) */
static int post(lua_State *L) {
  Buffer *message = bind_push_buffer(L);
  lua_pushvalue(L, 1);
  message_encode(L, lua_gettop(L), message);
  void *piece = message->failed ? NULL : arena_take(message->size);
  if (piece) arena_list(PART_MESSAGE, memcpy(piece, message->bytes, message->size), message->size);
  return 0;
}

void bind_script(lua_State *L) {
  bind_set_function(L, "join_arena", join_arena);
  bind_set_function(L, "post", post);
  bind_set_function(L, "watch_script", watch_script);
}
