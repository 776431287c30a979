/* Gives the tests workloads whose cost is known, ways to crash, and measurements that share no code
 * with luaperf. */
#include <fcntl.h>
#include <lauxlib.h>
#include <linux/perf_event.h>
#include <lua.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Keeps the CPU busy for a number of nanoseconds. */
static int spin(lua_State *L) {
  int64_t now_ns = read_clock(CLOCK_MONOTONIC);
  int64_t end_ns = now_ns + (int64_t)luaL_checknumber(L, 1);
  while (now_ns < end_ns) now_ns = read_clock(CLOCK_MONOTONIC);
  return 0;
}

/* Returns whether the C library knows which thread this is. */
static int knows_own_thread(lua_State *L) {
  clockid_t clock;
  int64_t before = read_clock(CLOCK_THREAD_CPUTIME_ID);
  struct timespec time;
  bool known =
      pthread_getcpuclockid(pthread_self(), &clock) == 0 && clock_gettime(clock, &time) == 0;
  lua_pushboolean(L, known && read_clock(clock) >= before);
  return 1;
}

/* Returns whether the kernel tells where the thread's id is kept, which a sibling needs. */
static int has_tid_address(lua_State *L) {
  void *address;
  lua_pushboolean(L, prctl(PR_GET_TID_ADDRESS, &address) == 0);
  return 1;
}

/* Sleeps for a number of nanoseconds. */
static int nap(lua_State *L) {
  usleep((useconds_t)(luaL_checknumber(L, 1) / 1000));
  return 0;
}

/* Runs a chain of dependent multiplications. This is a fixed amount of work, whereas spin takes a
 * fixed amount of time. */
static int work(lua_State *L) {
  uint64_t value = 1;
  for (lua_Integer left = luaL_checkinteger(L, 1); left > 0; left--) {
    value = (value ^ value >> 29) * 6364136223846793005U + 1;
  }
  lua_pushinteger(L, (lua_Integer)value);
  return 1;
}

/* Causes one page fault for each of *count new pages. */
static void *touch_pages(void *count) {
  size_t page = (size_t)getpagesize();
  size_t size = *(size_t *)count * page;
  /* This makes the system call directly, because a sanitizer's mmap touches pages of its own. */
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  char *bytes = (char *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED) abort();
  madvise(bytes, size, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < size; at += page) ((volatile char *)bytes)[at] = 1;
  syscall(SYS_munmap, bytes, size);
  return NULL;
}

static int touch(lua_State *L) {
  size_t pages = (size_t)luaL_checkinteger(L, 1);
  touch_pages(&pages);
  return 0;
}

static int touch_in_thread(lua_State *L) {
  size_t pages = (size_t)luaL_checkinteger(L, 1);
  pthread_t thread;
  if (pthread_create(&thread, NULL, touch_pages, &pages) != 0) return luaL_error(L, "no thread");
  pthread_join(thread, NULL);
  return 0;
}

static sigset_t start_signal(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  return signals;
}

static void *touch_on_signal(void *pages) {
  sigset_t signals = start_signal();
  int received;
  sigwait(&signals, &received);
  return touch_pages(pages);
}

static void *stay_idle(void *nothing) {
  for (;;) pause();
  return nothing;
}

/* Starts threads that wait until the process ends. */
static int idle_threads(lua_State *L) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 18);
  for (lua_Integer left = luaL_checkinteger(L, 1); left > 0; left--) {
    pthread_t thread;
    if (pthread_create(&thread, &attributes, stay_idle, NULL) != 0) abort();
  }
  pthread_attr_destroy(&attributes);
  return 0;
}

/* Starts threads and prints "ready". After a line of input, each touches pages and ends. */
static int threads_on_cue(lua_State *L) {
  pthread_t threads[8];
  size_t pages = (size_t)luaL_checkinteger(L, 2);
  lua_Integer count = luaL_checkinteger(L, 1);
  luaL_argcheck(L, count <= 8, 1, "too many");
  sigset_t signals = start_signal();
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, touch_on_signal, &pages);
  if (write(STDOUT_FILENO, "ready\n", 6) < 0) abort();
  char cue;
  if (read(STDIN_FILENO, &cue, 1) < 0) abort();
  for (int i = 0; i < count; i++) pthread_kill(threads[i], SIGUSR1);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  return 0;
}

#ifdef __aarch64__
/* Runs a loop that has exactly two instructions in each turn. */
static int count_down(lua_State *L) {
  lua_Integer turns = luaL_checkinteger(L, 1);
  __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
  return 0;
}
#endif

/* Raises a signal with its default action, whatever handler was installed. */
static int raise_signal(lua_State *L) {
  int number = (int)luaL_checkinteger(L, 1);
  (void)signal(number, SIG_DFL);
  return raise(number);
}

static int exit_now(lua_State *L) {
  _exit((int)luaL_checkinteger(L, 1));
}

/* Calls the function in a forked child. Returns whether it ran to its end. */
static int in_fork(lua_State *L) {
  pid_t child = fork();
  if (child == 0) _exit(lua_pcall(L, 0, 0, 0));
  int status = -1;
  waitpid(child, &status, 0);
  lua_pushboolean(L, status == 0);
  return 1;
}

/* Goes on as a daemon: in a child with a session of its own, whose parent has exited. */
static int become_daemon(lua_State *L) {
  if (fork() != 0) _exit(0);
  setsid();
  lua_pushinteger(L, getpid());
  return 1;
}

/* Root becomes nobody. Any other user gets what that brings with it: /proc belongs to root. */
static int drop_privileges(lua_State *L) {
  const uid_t nobody = 65534;
  bool is_dropped = (getuid() != 0 || setuid(nobody) == 0) && prctl(PR_SET_DUMPABLE, 0) == 0;
  return luaL_fileresult(L, is_dropped, NULL);
}

static int close_descriptors(lua_State *L) {
  (void)L;
  for (int fd = STDERR_FILENO + 1; fd < 1024; fd++) close(fd);
  return 0;
}

/* Replaces this program with a shell's line. */
static int execute(lua_State *L) {
  return execl("/bin/sh", "sh", "-c", luaL_checkstring(L, 1), NULL);
}

/* Sleeps for good, as a server's library does that waits again after each signal. */
static int wait_for_ever(lua_State *L) {
  (void)L;
  while (pause() != 0) continue;
  return 0;
}

/* scribble(seed, from, to, ...) damages one in 30 of the words in some ranges that are not 0, and
 * ends the process. */
static int scribble(lua_State *L) {
  uint64_t random = (uint64_t)luaL_checkinteger(L, 1);
  for (int i = 2; i < lua_gettop(L); i += 2) {
    uint64_t *word = (uint64_t *)lua_tointeger(L, i); /* NOLINT(performance-no-int-to-ptr) */
    for (uint64_t *end = word + (lua_tointeger(L, i + 1) - lua_tointeger(L, i)) / 8; word < end;
         word++) {
      if (*word == 0) continue;
      random = random * 6364136223846793005U + 1442695040888963407U;
      if ((random >> 33) % 30 == 0) *word ^= random >> (random >> 58);
    }
  }
  _exit(0);
}

/* A helper does the work that `ask` hands to it through a file that both have mapped. */
typedef struct {
  _Atomic int64_t work_ns; /* The helper sets this back to 0 when it is done. */
  sem_t asked;
} Mailbox;

static Mailbox *mailbox;

/* Maps the mailbox in a file. If the file is new, so is the mailbox. */
static int open_mailbox(lua_State *L) {
  int fd = open(luaL_checkstring(L, 1), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  bool is_new = lseek(fd, 0, SEEK_END) == 0;
  if (ftruncate(fd, sizeof *mailbox) != 0) return luaL_error(L, "no mailbox");
  mailbox = mmap(NULL, sizeof *mailbox, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  if (is_new) sem_init(&mailbox->asked, 1, 0);
  return 0;
}

/* Does the work that is asked for. Returns when it is asked for a negative time, or is left idle
 * for so long that its test must have failed. */
static void *serve_mailbox(void *unused) {
  while (true) {
    struct timespec deadline = {.tv_sec = time(NULL) + 20};
    if (sem_timedwait(&mailbox->asked, &deadline) != 0 || mailbox->work_ns < 0) break;
    int64_t now_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    int64_t end_ns = now_ns + mailbox->work_ns;
    while (now_ns < end_ns) now_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    mailbox->work_ns = 0;
  }
  mailbox->work_ns = 0;
  return unused;
}

/* Starts a helper for the open mailbox, as a "thread", a "child" or a "daemon". */
static int start_helper(lua_State *L) {
  enum { THREAD, CHILD, DAEMON };
  static const char *const kinds[] = {"thread", "child", "daemon", NULL};
  int kind = luaL_checkoption(L, 1, NULL, kinds);
  if (kind == THREAD) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve_mailbox, NULL) != 0) return luaL_error(L, "no thread");
    pthread_detach(thread);
    return 0;
  }
  pid_t child = fork();
  if (child == 0) {
    if (kind == DAEMON && daemon(1, 0) != 0) _exit(1);
    serve_mailbox(NULL);
    _exit(0);
  }
  if (kind == DAEMON) waitpid(child, NULL, 0);
  return 0;
}

/* Has the helper use a number of nanoseconds of CPU time, and polls until it is done. */
static int ask(lua_State *L) {
  mailbox->work_ns = (int64_t)luaL_checknumber(L, 1);
  sem_post(&mailbox->asked);
  while (mailbox->work_ns != 0) sched_yield();
  return 0;
}

typedef struct {
  lua_Alloc inner;
  void *inner_data;
  lua_Integer blocks;
  lua_Integer bytes;
} Tally;

static void *tally(void *data, void *block, size_t before, size_t after) {
  Tally *total = data;
  if (!block) before = 0;
  if (after > before) {
    total->blocks++;
    total->bytes += (lua_Integer)(after - before);
  }
  return total->inner(total->inner_data, block, before, after);
}

/* Calls the function. Returns how many allocations it made, their bytes, and whether this
 * file's allocator was still in place afterwards. */
static int allocations(lua_State *L) {
  /* Lua 5.5 frees a long string through the allocator that made it, even after this has returned.
   */
  static Tally total;
  total = (Tally){0};
  total.inner = lua_getallocf(L, &total.inner_data);
  lua_setallocf(L, tally, &total);
  int status = lua_pcall(L, 0, 0, 0);
  int kept = lua_getallocf(L, NULL) == tally;
  lua_setallocf(L, total.inner, total.inner_data);
  if (status != LUA_OK) return lua_error(L);
  lua_pushinteger(L, total.blocks);
  lua_pushinteger(L, total.bytes);
  lua_pushboolean(L, kept);
  return 3;
}

/* Opens a running group of the software events given by number. Returns its leader. */
static int open_group(lua_State *L) {
  long leader = -1;
  for (int i = 1; i <= lua_gettop(L); i++) {
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = (uint64_t)luaL_checkinteger(L, i),
        .exclude_kernel = 1,
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    long fd = syscall(SYS_perf_event_open, &attr, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) return luaL_fileresult(L, 0, "perf_event_open");
    if (leader < 0) leader = fd;
  }
  lua_pushinteger(L, leader);
  return 1;
}

/* Closes a group, given its leader and its size. A group that was opened in one go has consecutive
 * descriptors. */
static int close_group(lua_State *L) {
  int leader = (int)luaL_checkinteger(L, 1);
  int size = (int)luaL_checkinteger(L, 2);
  for (int i = 0; i < size; i++) close(leader + i);
  return 0;
}

/* Reads a group with nothing but the system call, which is the least that a read can cost. */
static int bare_read(lua_State *L) {
  uint64_t record[16];
  lua_pushinteger(L, read((int)lua_tointeger(L, 1), record, sizeof record));
  return 1;
}

/* Returns the bytes that malloc has handed out. It first gives free memory back to the system, so
 * that this does not count as resident. It returns nil with musl, which does not tell. */
static int heap_bytes(lua_State *L) {
#ifdef __GLIBC__
  malloc_trim(0);
  struct mallinfo2 heap = mallinfo2();
  lua_pushinteger(L, (lua_Integer)heap.uordblks + (lua_Integer)heap.hblkhd);
#else
  lua_pushnil(L);
#endif
  return 1;
}

static int user_id(lua_State *L) {
  lua_pushinteger(L, geteuid());
  return 1;
}

static int allowed_cpus(lua_State *L) {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  lua_pushinteger(L, CPU_COUNT(&set));
  return 1;
}

int luaopen_probe(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"spin", spin},
      {"nap", nap},
      {"has_tid_address", has_tid_address},
      {"knows_own_thread", knows_own_thread},
      {"work", work},
      {"touch", touch},
      {"touch_in_thread", touch_in_thread},
      {"idle_threads", idle_threads},
      {"threads_on_cue", threads_on_cue},
#ifdef __aarch64__
      {"count_down", count_down},
#endif
      {"raise", raise_signal},
      {"exit", exit_now},
      {"in_fork", in_fork},
      {"become_daemon", become_daemon},
      {"drop_privileges", drop_privileges},
      {"close_descriptors", close_descriptors},
      {"exec", execute},
      {"wait_for_ever", wait_for_ever},
      {"scribble", scribble},
      {"open_mailbox", open_mailbox},
      {"start_helper", start_helper},
      {"ask", ask},
      {"allocations", allocations},
      {"open_group", open_group},
      {"close_group", close_group},
      {"bare_read", bare_read},
      {"uid", user_id},
      {"heap_bytes", heap_bytes},
      {"allowed_cpus", allowed_cpus},
      {NULL, NULL},
  };
  luaL_newlib(L, functions);
#ifdef __SANITIZE_ADDRESS__
  lua_pushboolean(L, 1);
  lua_setfield(L, -2, "sanitized");
#endif
#ifdef __GLIBC__
  lua_pushboolean(L, 1);
  lua_setfield(L, -2, "has_glibc");
#endif
  return 1;
}
