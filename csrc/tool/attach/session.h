/* Samples other processes from outside. It never stops them, signals them or writes to them.
 *
 * Memory that is read while a thread runs is torn, and the stacks that survive that are a biased
 * choice. So a running thread is read by a thread of the session that wakes on the same CPU, and so
 * takes its place. A sample counts only if it is proven: the kernel shows that the thread did not
 * run during the read. A waiting thread is simply read.
 *
 *   session.c    the processes and threads, and taking one sample
 *   census.c     finding them, and adding up their CPU time
 *   events.c     when to sample, where perf events are allowed
 *   rounds.c     when to sample without them, and the waits
 *   inspect.c    reading a Lua's tables, and searching memory for one
 *   bind.c       what Lua sees; lua/types/attach.lua describes that */
#ifndef LUAPERF_TOOL_ATTACH_SESSION_H
#define LUAPERF_TOOL_ATTACH_SESSION_H

#include <limits.h>
#include <stdatomic.h>

#include "agent/bind.h"
#include "base/task.h"
#include "stack/reader.h"

#define SESSION_TYPE "luaperf.AttachSession"

#define SESSION_MAX_ORIGINS 4096
#define SESSION_MAX_THREADS 8192
#define SESSION_MAX_STATES 32

/* A thread that leaves its CPU later than this after the moment of a sample has not been put off it
 * by that sample. */
#define SESSION_MAX_DELAY_NS 200000

/* One program under one root directory. Its processes share their functions. */
typedef struct {
  char *program;
  uint64_t identity;
  int root_fd;         /* It is -1 unless the root is another than this process's. */
  int mounts_fd;       /* Its mount namespace, which is open whenever `root_fd` is. */
  int64_t start_ticks; /* When its first process started, in clock ticks since the boot. */
  const char *lua;     /* The name of the Lua that has been found in it, or NULL. */
  bool has_run_traces;
  bool lacks_collector; /* Whether Lua ran in a process whose collector could not be found. */
} Origin;

typedef struct Target {
  struct Target *next;
  pid_t pid;
  int thread_count;
  bool has_ended;
  int64_t first_cpu_ns; /* This and the next are from before the session. */
  int64_t first_system_ns;
  int64_t cpu_ns; /* This and the next are without them. */
  int64_t system_ns;

  /* These change under both mutexes, and can be read under either. */
  uint32_t origin;
  uintptr_t states[SESSION_MAX_STATES]; /* Main coroutines that were seen. */
  int state_count;

  pthread_mutex_t mutex; /* It guards the rest. */
  uint64_t image;
  Reader *reader; /* It is NULL until the first sample. */
} Target;

typedef struct Thread {
  struct Thread *next;
  Target *target;
  pid_t tid;
  int status_fd;
  int users; /* It is freed only without any. */
  bool has_ended;
  _Atomic bool has_run_lua;
  Stack *last;     /* Its last stack, for a dump. */
  bool has_missed; /* Whether a proven sample of it gave no stack. */

  /* Only the thread of the rounds uses these. */
  int times_fd;
  int wait_fd;
  TaskTimes times;
  int64_t looked_ns;
  int64_t active_ns;    /* When it was last seen to have run. */
  int64_t contended_ns; /* When it was last seen to have waited for a CPU. */
  int64_t sampled_ns;   /* The part of its run_ns that samples stand for. */
  int64_t uncharged_ns; /* Time asleep that no sample stands for yet. */
  Sum early;            /* Its waits before it was seen in Lua, and the sum of the last. */
  int early_sum;
  int wait_sum; /* That of the wait in which it still is, or -1. */
} Thread;

/* A thread that waits for a station's samples. */
typedef struct {
  struct Station *station;
  int epoll_fd;
  pthread_t thread;
} Attendant;

#define STATION_ATTENDANTS 2

/* One CPU's buffer of perf samples, and the threads that read them there. */
typedef struct Station {
  struct Session *session;
  int cpu;
  int fd;
  void *ring;
  atomic_flag is_being_read;
  Attendant attendants[STATION_ATTENDANTS];
  int attendant_count;
} Station;

typedef struct Session {
  /* These are given before session_open. */
  pid_t root;
  bool follows_children;
  bool spares_root;   /* Only its descendants are sampled. */
  bool only_commands; /* Of those, only the commands that it runs with base/command.h. */
  bool wants_native;
  bool keeps_last;
  Mode mode;
  int64_t period_ns;

  Store *store;
  int closing_fd; /* It becomes readable when the session's threads are to end. */
  _Atomic bool is_closing;
  _Atomic bool is_running; /* Otherwise samples are dropped. */
  bool has_rounds;
  pthread_t rounds;
  Station *stations;
  int station_count; /* It is 0 without perf events. */
  Buffer events;
  int events_error; /* Why perf events are not used. */
  bool sees_kernel;

  pthread_mutex_t mutex; /* It guards the store and the rest. */
  Target *targets;
  Thread *threads;
  int thread_count;
  Origin *origins; /* Origin 1 is the first. */
  uint32_t origin_count;
  int error;            /* The last errno of a process that could not be followed. */
  int64_t unproven_ns;  /* The part of the unknown samples' weight that was not proven. */
  int64_t unregistered; /* How many of the unknown samples would have needed the registers. */
  int64_t delay_ns;     /* Time in which threads that run Lua were ready to run. */

  pthread_mutex_t census_mutex; /* It guards the rest. */
  bool has_census;
  int64_t ended_cpu_ns; /* This and the next are those of the targets that have been freed. */
  int64_t ended_system_ns;
  int64_t first_tree_ns; /* This and the next count the children that were reaped too. */
  int64_t first_tree_system_ns;
  int64_t cpu_ns; /* This and the next are totals since the session was opened. */
  int64_t system_ns;
} Session;

/* session.c */

/* Opens a session that drops its samples until `is_running` is set. Returns 0 or an errno. It must
 * be closed in either case. */
int session_open(Session *session);

/* Ends the sampling. The results stay. */
void session_end(Session *session);
void session_close(Session *session);

/* Starts a thread that takes no signals. Returns 0 or an errno. */
int session_start_thread(pthread_t *thread, void *(*run)(void *data), void *data);

/* Makes the calling thread take its CPU as soon as it wakes. It asks to run for this many of the
 * shortest slices at a time. */
void session_hurry(int slices);

/* Keeps the calling thread on one CPU. Returns whether it may use that. */
bool session_move_to(int cpu);

/* Returns whether the session may hold some more descriptors. If it took the last ones, a census
 * could open nothing, and every process would seem to have ended. */
bool session_has_descriptors(const Session *session, size_t more);

/* Returns a thread, which it adds if it is new, or NULL. The caller must give it back. */
Thread *session_take_thread(Session *session, pid_t pid, pid_t tid);
void session_give_back(Session *session, Thread *thread);

/* Returns whether a process is in the tables, and has not ended. */
bool session_knows(Session *session, pid_t pid);

/* Frees the threads that have ended, and the targets that have none. */
void session_sweep(Session *session);

/* Has the thread's target know the program that it runs now. The target's mutex must be held. */
bool session_meet(Session *session, Thread *thread, const TaskStatus *status);

/* Returns whether the thread has stood still since the sample was chosen. */
typedef bool Proof(Thread *thread, const TaskStatus *status, void *data);

/* Reads a thread's stack, and returns the number of its sum, or -1 if the sample is not proven. */
int session_read(Session *session, Thread *thread, const Moment *moment, Proof *proof, void *data);

/* Adds a sample to a sum, or for -1 to the unknown ones. */
void session_charge(Session *session, int sum, int64_t weight_ns);

/* census.c */

/* Returns whether a process is part of a command that the root runs with base/command.h. */
bool census_is_command(const Session *session, pid_t pid);

/* Visits each thread of the root, and with `follows_children` of each process that is known or
 * descends from one. Unless it is NULL, `visit` is called before a thread's children are looked
 * for. Returns whether any thread was new. */
bool census_take(Session *session, void (*visit)(Session *session, pid_t tid));

/* events.c */

/* These open the perf events, and start the stations' threads. They return 0 or an errno. */
int events_open(Session *session);
int events_start(Session *session);

void events_close(Session *session);

/* Returns how many events the session holds on threads. */
size_t events_count(const Session *session);

/* rounds.c */

void *rounds_run(void *session);

/* inspect.c */

/* Registers the class of inspectors, and is session:inspect. */
void inspect_register(lua_State *L);
int inspect_open(lua_State *L);

#endif
