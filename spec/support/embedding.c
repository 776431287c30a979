/* A C module for the profiler's tests, which does what a program that embeds Lua might do. */
#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <lua.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t signals_counted;

static void count_signal(int number) {
  (void)number;
  signals_counted++;
}

static int check_signal(lua_State *L) {
  static const char *const names[] = {"SIGURG", "SIGSEGV", "SIGBUS", "SIGPROF", NULL};
  static const int numbers[] = {SIGURG, SIGSEGV, SIGBUS, SIGPROF};
  return numbers[luaL_checkoption(L, 1, NULL, names)];
}

/* Gives the named signal a handler that counts it. */
static int handle(lua_State *L) {
  struct sigaction action = {.sa_handler = count_signal};
  sigaction(check_signal(L), &action, NULL);
  return 0;
}

/* Returns whether the named signal has the handler and the flags that `handle` gave it. */
static int is_handled(lua_State *L) {
  struct sigaction action;
  sigaction(check_signal(L), NULL, &action);
  lua_pushboolean(L, action.sa_handler == count_signal && !(action.sa_flags & SA_RESTART));
  return 1;
}

/* Sends the named signal to this thread, and returns how many signals have been counted. */
static int send_signal(lua_State *L) {
  (void)raise(check_signal(L));
  lua_pushinteger(L, signals_counted);
  return 1;
}

/* Blocks the named signal, or without a name every one, and returns a signalfd for that. */
static int open_signalfd(lua_State *L) {
  sigset_t signals;
  if (lua_isnone(L, 1)) {
    sigfillset(&signals);
  } else {
    sigemptyset(&signals);
    sigaddset(&signals, check_signal(L));
  }
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  lua_pushinteger(L, signalfd(-1, &signals, SFD_NONBLOCK));
  return 1;
}

/* Reads all that a signalfd has, and returns the number of signals. */
static int read_signalfd(lua_State *L) {
  int fd = (int)luaL_checkinteger(L, 1);
  struct signalfd_siginfo info;
  int count = 0;
  while (read(fd, &info, sizeof info) > 0) count++;
  lua_pushinteger(L, count);
  return 1;
}

/* Gives every signal its default action, as a daemon does. */
static int reset_signals(lua_State *L) {
  (void)L;
  for (int number = 1; number <= SIGRTMAX; number++) (void)signal(number, SIG_DFL);
  return 0;
}

/* Calls a function while the kernel blocks the C library's own signals too, as Go has it do. Only
 * SIGIO stays unblocked, with which the kernel reports a full queue. */
static int call_with_signals_blocked(lua_State *L) {
  uint64_t blocked = ~(UINT64_C(1) << (SIGIO - 1));
  uint64_t before = 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, &before, sizeof blocked);
  lua_call(L, lua_gettop(L) - 1, 0);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
  return 0;
}

/* Sets how many signals the kernel will queue. */
static int limit_queued_signals(lua_State *L) {
  rlim_t most = (rlim_t)luaL_checkinteger(L, 1);
  setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){most, most});
  return 0;
}

static void note_cleanup(void *was_cleaned) {
  *(bool *)was_cleaned = true;
}

static void *wait_for_cancel(void *was_cleaned) {
  pthread_cleanup_push(note_cleanup, was_cleaned);
  while (poll(NULL, 0, 10000) != 0) continue; /* Setting the user interrupts it. */
  pthread_cleanup_pop(false);
  return NULL;
}

/* Starts a thread that waits, sets the user of both threads, and cancels the new one. The C library
 * does either with a signal. Returns whether all that worked. */
static int set_user_and_cancel_thread(lua_State *L) {
  pthread_t thread;
  bool was_cleaned = false;
  if (pthread_create(&thread, NULL, wait_for_cancel, &was_cleaned) != 0) return 0;
  bool is_user_set = setuid(getuid()) == 0;
  poll(NULL, 0, 5); /* The signal is needed only for a thread that already waits. */
  pthread_cancel(thread);
  void *result = NULL;
  pthread_join(thread, &result);
  lua_pushboolean(L, is_user_set && was_cleaned && result == PTHREAD_CANCELED);
  return 1;
}

/* Forks a child that keeps this process's descriptors, and ends when this process does. */
static int fork_idle_child(lua_State *L) {
  int ends[2];
  if (pipe(ends) != 0) return luaL_error(L, "no pipe");
  if (fork() != 0) return 0;
  close(ends[1]);
  char byte;
  _exit((int)read(ends[0], &byte, 1));
}

static char signal_stack[1 << 18];

/* Has the named signal handled on a stack of its own. A host that reports stack overflows does so
 * with SIGSEGV, and Go with every signal. */
static int handle_on_signal_stack(lua_State *L) {
  stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
  if (sigaltstack(&stack, NULL) != 0) return luaL_error(L, "the kernel refused a signal stack");
  struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_ONSTACK};
  sigaction(check_signal(L), &action, NULL);
  return 0;
}

/* Returns whether any handler has run on that stack. */
__attribute__((no_sanitize("address"))) static int was_signal_stack_used(lua_State *L) {
  bool was_used = false;
  for (size_t i = 0; i < sizeof signal_stack; i++) was_used = was_used || signal_stack[i] != 0;
  lua_pushboolean(L, was_used);
  return 1;
}

static volatile sig_atomic_t mallocs_counted;

#ifdef __SANITIZE_ADDRESS__
/* GCC ships no header for this function of AddressSanitizer. */
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(void *, size_t),
                                              void (*on_free)(void *));

static void count_malloc(void *block, size_t size) {
  (void)block;
  (void)size;
  mallocs_counted++;
}

static void ignore_free(void *block) {
  (void)block;
}
#endif

/* Starts to count the calls of malloc. Only AddressSanitizer reports them. */
static int count_mallocs(lua_State *L) {
  (void)L;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_install_malloc_and_free_hooks(count_malloc, ignore_free);
#endif
  return 0;
}

/* If this were inlined, the compiler could move its loop away from the bad unwind table. */
__attribute__((noinline)) static void count_to(lua_Integer last) {
  for (volatile lua_Integer i = 0; i < last; i++) continue;
}

/* Counts to a number, below a call whose unwind table makes an unwinder read from address 8.
 * It raises an error if a call of malloc is counted meanwhile. */
static int count_with_bad_unwind_table(lua_State *L) {
  lua_Integer last = luaL_checkinteger(L, 1);
  mallocs_counted = 0;
  /* The bytes are DW_CFA_def_cfa_expression, a length of 2, DW_OP_lit8 and DW_OP_deref. */
  __asm__ volatile(".cfi_remember_state\n.cfi_escape 0x0f, 2, 0x38, 0x06" ::: "memory");
  count_to(last);
  __asm__ volatile(".cfi_restore_state" ::: "memory");
  if (mallocs_counted > 0) return luaL_error(L, "a signal handler called malloc");
  return 0;
}

/* Waits twice for some milliseconds, in calls that no flag restarts. Returns whether both lasted.
 */
static int wait_twice(lua_State *L) {
  int ms = (int)luaL_checkinteger(L, 1);
  struct timespec time = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L};
  lua_pushboolean(L, nanosleep(&time, NULL) == 0 && poll(NULL, 0, ms) == 0);
  return 1;
}

static void *drain(void *fd) {
  char bytes[4096];
  while (read(*(int *)fd, bytes, sizeof bytes) > 0) continue;
  return NULL;
}

/* Makes calls that a signal or a stop would cut short, a number of times each: waits that no flag
 * restarts, and a write that blocks halfway. Returns how many were cut short. */
static int wait_and_write(lua_State *L) {
  static const char bytes[3 * 4096];
  lua_Integer rounds = luaL_checkinteger(L, 1);
  int ends[2];
  pthread_t drainer;
  if (pipe(ends) != 0 || pthread_create(&drainer, NULL, drain, &ends[0]) != 0) return 0;
  fcntl(ends[1], F_SETPIPE_SZ, 4096);
  sigset_t none;
  sigemptyset(&none);
  int cut_short = 0;
  for (lua_Integer i = 0; i < rounds; i++) {
    sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = 1000});
    cut_short += errno != EAGAIN;
    cut_short += write(ends[1], bytes, sizeof bytes) != sizeof bytes;
  }
  close(ends[1]);
  pthread_join(drainer, NULL);
  close(ends[0]);
  lua_pushinteger(L, cut_short);
  return 1;
}

/* Resumes a coroutine, and returns whether it yielded or ended without an error. */
static int resume(lua_State *L) {
  lua_State *coroutine = lua_tothread(L, 1);
  luaL_argcheck(L, coroutine, 1, "not a coroutine");
  int results = 0;
  int status = lua_resume(coroutine, L, 0, &results);
  lua_pop(coroutine, results);
  lua_pushboolean(L, status == LUA_OK || status == LUA_YIELD);
  return 1;
}

/* Calls a function on the main coroutine, as an event loop does with a callback. */
static int call_on_main(lua_State *L) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main = lua_tothread(L, -1);
  lua_settop(L, 1);
  lua_xmove(L, main, 1);
  if (lua_pcall(main, 0, 0, 0) != LUA_OK) lua_pop(main, 1);
  return 0;
}

/* Makes perf_event_open fail in this process from now on, as it does in a container. Returns
 * whether the kernel accepted the filter. */
static int refuse_perf(lua_State *L) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {.len = sizeof rules / sizeof *rules, .filter = rules};
  bool may_filter = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
  lua_pushboolean(L, may_filter && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  return 1;
}

/* Ends the process with exit(), behind Lua's back. */
static int call_exit(lua_State *L) {
  exit((int)luaL_checkinteger(L, 1)); /* NOLINT(concurrency-mt-unsafe) */
}

int luaopen_embedding(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"handle", handle},
      {"is_handled", is_handled},
      {"send", send_signal},
      {"handle_on_signal_stack", handle_on_signal_stack},
      {"was_signal_stack_used", was_signal_stack_used},
      {"open_signalfd", open_signalfd},
      {"read_signalfd", read_signalfd},
      {"reset_signals", reset_signals},
      {"call_with_signals_blocked", call_with_signals_blocked},
      {"limit_queued_signals", limit_queued_signals},
      {"set_user_and_cancel_thread", set_user_and_cancel_thread},
      {"fork_idle_child", fork_idle_child},
      {"count_mallocs", count_mallocs},
      {"count_with_bad_unwind_table", count_with_bad_unwind_table},
      {"wait_twice", wait_twice},
      {"resume", resume},
      {"call_on_main", call_on_main},
      {"wait_and_write", wait_and_write},
      {"refuse_perf", refuse_perf},
      {"exit", call_exit},
      {NULL, NULL},
  };
  luaL_newlib(L, functions);
  return 1;
}
