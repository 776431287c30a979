/* Ends a script in good order. script_end.h documents the exported functions.
 *
 * The finisher runs Lua code in the script's state, so a signal handler cannot simply call it. The
 * handler sets a hook on the running coroutines, and the hook calls it. A blocked call fails with
 * EINTR, and so reaches the hook as it returns. A timer repeats this a few times. It is not a
 * thread, because a second thread would make the script's malloc take locks. */
#include "agent/trace/script_end.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "agent/vm/puc/hook.h"
#include "agent/vm/puc/interrupt.h"

/* The timer's signal. It gets its handler only once the script has been told to end. */
#define TICK_SIGNAL SIGVTALRM

/* How long a script has to notice Ctrl-C or to reach a hook, and how long flushing may take. */
#define WAIT_MS 400
#define TICK_MS 50

/* How long the finisher may take after a signal. */
#define FINISH_MS 30000

typedef enum { ABSENT, RUNNING, FINISHING, FINISHED } Phase;

static struct {
  ScriptFinisher *finisher;
  lua_State *idle; /* The registry keeps it alive. */
  pid_t pid;
  timer_t timer;
  volatile sig_atomic_t phase;
  volatile sig_atomic_t signal; /* The first that asked for the end, or 0. */
  volatile sig_atomic_t ticks;
} ending;

static bool is_in(Phase phase) {
  return ending.phase == (sig_atomic_t)phase && ending.pid == getpid();
}

/* The handler does not restart system calls, and may interrupt itself. */
static void catch_signal(int number, void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_NODEFER};
  sigaction(number, &action, NULL);
}

/* A time of 0 stops the timer. */
static void set_timer(int ms) {
  struct itimerspec time = {.it_value = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L}};
  timer_settime(ending.timer, 0, &time, NULL);
}

static void call_after(int ms, void (*handler)(int)) {
  catch_signal(TICK_SIGNAL, handler);
  set_timer(ms);
}

static void exit_now(int unused) {
  (void)unused;
  _exit(128 + ending.signal);
}

static void give_up(int unused) {
  static const char MESSAGE[] = "luaperf: the script was ended before its profile was written\n";
  (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
  exit_now(unused);
}

/* Flushing can block, as on a pipe that nobody reads. */
static void flush_and_exit(void) {
  call_after(WAIT_MS, exit_now);
  (void)fflush(NULL);
  exit_now(0);
}

bool script_end_finish(void) {
  if (!is_in(RUNNING)) return true;
  ending.phase = FINISHING;
  set_timer(0);
  if (ending.signal) {
    call_after(FINISH_MS, give_up);
  } else {
    (void)fflush(stdout); /* The script's output goes before the finisher's. */
  }
  bool worked = ending.finisher(ending.idle);
  ending.phase = FINISHED;
  if (ending.signal) flush_and_exit();
  return worked;
}

bool script_end_has_begun(void) {
  return ending.phase != ABSENT && (ending.phase != RUNNING || ending.signal);
}

static void finish_from_hook(lua_State *L, lua_Debug *event) {
  (void)event;
  hook_clear(L);
  script_end_finish();
}

/* This is for a script that reaches no hook: it is in one long C function, such as os.execute or a
 * pattern match, or in a finalizer. Its state is then almost always at rest, and it will never run
 * again, so the finisher is called from the signal handler. If the state was not at rest, the
 * finisher may crash or hang. That is caught, and costs only the profile. */
static void finish_from_handler(void) {
  catch_signal(SIGSEGV, give_up);
  catch_signal(SIGBUS, give_up);
  catch_signal(SIGABRT, give_up);
  script_end_finish();
}

static void on_tick(int unused) {
  (void)unused;
  if (!is_in(RUNNING)) return;
  int saved_errno = errno;
  if (!ending.signal) ending.signal = SIGINT; /* script_end_soon set the timer. */
  ending.ticks++;
  if (ending.ticks * TICK_MS > WAIT_MS) finish_from_handler();
  interrupt_with(finish_from_hook);
  call_after(TICK_MS, on_tick);
  errno = saved_errno;
}

void script_end_by_signal(int number) {
  if (!is_in(RUNNING) && !is_in(FINISHING)) {
    if (ending.signal && ending.pid == getpid()) return; /* The process is about to end. */
    (void)signal(number, SIG_DFL);
    (void)raise(number);
  } else if (!ending.signal) {
    ending.signal = number;
    if (is_in(RUNNING)) {
      on_tick(0);
    } else {
      call_after(FINISH_MS, give_up);
    }
  } else if (number == SIGINT && is_in(FINISHING)) {
    /* Other signals often come twice, as from `timeout`. Only a person presses Ctrl-C again. */
    give_up(0);
  }
}

void script_end_soon(void) {
  if (is_in(RUNNING) && !ending.signal) call_after(WAIT_MS, on_tick);
}

void script_end_cancel(void) {
  if (is_in(RUNNING) && !ending.signal) set_timer(0);
}

/* This is for a C module that calls exit(). Another thread must leave the script's state alone. */
static void finish_at_exit(void) {
  if (gettid() == ending.pid) script_end_finish();
}

/* A signal that was inherited as ignored, as SIGHUP is under nohup, stays ignored. */
static void end_on(int number) {
  struct sigaction before;
  sigaction(number, NULL, &before);
  if (before.sa_handler != SIG_IGN) catch_signal(number, script_end_by_signal);
}

void script_end_prepare(lua_State *L, ScriptFinisher *finisher) {
  interrupt_prepare(L);
  ending.idle = lua_newthread(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &ending);
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = TICK_SIGNAL};
  if (timer_create(CLOCK_MONOTONIC, &event, &ending.timer) != 0)
    bind_raise(L, errno, "timer_create");
  if (atexit(finish_at_exit) != 0) bind_out_of_memory(L);
  ending.finisher = finisher;
  ending.pid = getpid();
  ending.phase = RUNNING;
  end_on(SIGTERM);
  end_on(SIGHUP);
  end_on(SIGPIPE);
}
