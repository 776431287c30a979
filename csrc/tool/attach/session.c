/* Keeps the tables of a session, and takes single samples. */
#include "tool/attach/session.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/signals.h"
#include "stack/random.h"

/* The shortest slice that the kernel grants. */
#define SLICE_NS 100000

/* A thread holds its files stat, schedstat and syscall, and an origin its root and its mounts. */
#define THREAD_DESCRIPTORS 3
#define ORIGIN_DESCRIPTORS 2

/* A quarter of the descriptors is left for all else, but no more than this many. */
#define MAX_SPARE_DESCRIPTORS 512

#define THREAD_STACK_BYTES (256 << 10)

int session_start_thread(pthread_t *thread, void *(*run)(void *data), void *data) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
  sigset_t before;
  signals_block_all(&before);
  int error = pthread_create(thread, &attributes, run, data);
  signals_restore(&before);
  pthread_attr_destroy(&attributes);
  return error;
}

/* Since Linux 6.12, a thread that asks for a short slice goes before others when it wakes. */
void session_hurry(int slices) {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes = {0};
  prctl(PR_SET_TIMERSLACK, 1);
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.runtime = (uint64_t)slices * SLICE_NS;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool session_move_to(int cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  return sched_setaffinity(0, sizeof only, &only) == 0;
}

/* The tables */

static Target *target_for(Session *session, pid_t pid) {
  for (Target *target = session->targets; target; target = target->next) {
    if (target->pid == pid && !target->has_ended) return target;
  }
  Target *target = calloc(1, sizeof *target);
  if (!target) return NULL;
  target->pid = pid;
  target->next = session->targets;
  pthread_mutex_init(&target->mutex, NULL);
  session->targets = target;
  return target;
}

bool session_has_descriptors(const Session *session, size_t more) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  rlim_t quarter = limit.rlim_cur / 4;
  size_t spare = quarter < MAX_SPARE_DESCRIPTORS ? quarter : MAX_SPARE_DESCRIPTORS;
  size_t held = (size_t)session->thread_count * THREAD_DESCRIPTORS +
                (size_t)session->origin_count * ORIGIN_DESCRIPTORS + events_count(session);
  return held + more + spare <= limit.rlim_cur;
}

/* Returns whether a table has room for one more item. If not, it notes why. */
static bool has_room(Session *session, bool is_full, size_t descriptors) {
  int error = is_full ? E2BIG : 0;
  if (!error && !session_has_descriptors(session, descriptors)) error = EMFILE;
  if (error) session->error = error;
  return !error;
}

static Thread *add_thread(Session *session, pid_t pid, pid_t tid) {
  bool is_full = session->thread_count == SESSION_MAX_THREADS;
  if (!has_room(session, is_full, THREAD_DESCRIPTORS)) return NULL;
  int fd = task_open(pid, tid, "stat");
  Target *target = fd >= 0 ? target_for(session, pid) : NULL;
  Thread *thread = target ? malloc(sizeof *thread) : NULL;
  if (!thread) {
    if (errno != ENOENT && errno != ESRCH) session->error = errno;
    io_close(&fd);
    return NULL;
  }
  *thread =
      (Thread){session->threads, target, tid, fd, .times_fd = -1, .wait_fd = -1, .wait_sum = -1};
  session->threads = thread;
  session->thread_count++;
  target->thread_count++;
  return thread;
}

Thread *session_take_thread(Session *session, pid_t pid, pid_t tid) {
  pthread_mutex_lock(&session->mutex);
  Thread *thread = session->threads;
  while (thread && (thread->tid != tid || thread->has_ended)) thread = thread->next;
  if (!thread) thread = add_thread(session, pid, tid);
  if (thread) thread->users++;
  pthread_mutex_unlock(&session->mutex);
  return thread;
}

void session_give_back(Session *session, Thread *thread) {
  pthread_mutex_lock(&session->mutex);
  thread->users--;
  pthread_mutex_unlock(&session->mutex);
}

bool session_knows(Session *session, pid_t pid) {
  pthread_mutex_lock(&session->mutex);
  const Target *target = session->targets;
  while (target && (target->pid != pid || target->has_ended)) target = target->next;
  pthread_mutex_unlock(&session->mutex);
  return target != NULL;
}

/* Takes what has ended out of the tables, and gives it in two lists. */
static void unlink_ended(Session *session, Thread **threads, Target **targets) {
  for (Thread **link = &session->threads; *link;) {
    Thread *thread = *link;
    if (!thread->has_ended || thread->users > 0) {
      link = &thread->next;
      continue;
    }
    *link = thread->next;
    thread->next = *threads;
    *threads = thread;
    thread->target->thread_count--;
    session->thread_count--;
  }
  for (Target **link = &session->targets; *link;) {
    Target *target = *link;
    if (!target->has_ended || target->thread_count > 0) {
      link = &target->next;
      continue;
    }
    *link = target->next;
    target->next = *targets;
    *targets = target;
    session->ended_cpu_ns += target->cpu_ns;
    session->ended_system_ns += target->system_ns;
  }
}

/* The freeing is slow, so it is done without the mutex. */
void session_sweep(Session *session) {
  Thread *threads = NULL;
  Target *targets = NULL;
  pthread_mutex_lock(&session->mutex);
  unlink_ended(session, &threads, &targets);
  pthread_mutex_unlock(&session->mutex);
  for (Thread *thread; (thread = threads); free(thread)) {
    threads = thread->next;
    io_close(&thread->status_fd);
    io_close(&thread->times_fd);
    io_close(&thread->wait_fd);
    free(thread->last);
  }
  for (Target *target; (target = targets); free(target)) {
    targets = target->next;
    reader_close(target->reader);
    pthread_mutex_destroy(&target->mutex);
  }
}

/* Origins */

/* Returns a hash of the file that a link in /proc/PID leads to, or 0. */
static uint64_t identity_of(pid_t pid, const char *name) {
  char path[64];
  struct stat file;
  maps_proc_path(path, sizeof path, pid, name, "");
  return stat(path, &file) == 0 ? random_hash(random_mix(file.st_dev), file.st_ino) : 0;
}

/* A container can have the same root directory as this process, with other mounts in it. */
static uint64_t root_of(pid_t pid) {
  return random_hash(identity_of(pid, "root"), identity_of(pid, "ns/mnt"));
}

/* Opens the root directory of a process, if that is not this one's. Its mounts would go when it
 * ends, and uncover other files, so its namespace is held too. Returns false if that fails. */
static bool hold_root(Origin *origin, pid_t pid) {
  origin->root_fd = -1;
  origin->mounts_fd = -1;
  if (root_of(pid) == root_of(0)) return true;
  char path[64];
  maps_proc_path(path, sizeof path, pid, "ns/mnt", "");
  origin->mounts_fd = open(path, O_RDONLY | O_CLOEXEC);
  if (origin->mounts_fd < 0) return false;
  maps_proc_path(path, sizeof path, pid, "root", "");
  origin->root_fd = open(path, O_PATH | O_CLOEXEC);
  if (origin->root_fd < 0) io_close(&origin->mounts_fd);
  return origin->root_fd >= 0;
}

static uint32_t add_origin(Session *session, pid_t pid, uint64_t identity) {
  char path[64];
  char program[PATH_MAX] = "";
  maps_proc_path(path, sizeof path, pid, "exe", "");
  bool is_full = session->origin_count == SESSION_MAX_ORIGINS;
  if (!has_room(session, is_full, ORIGIN_DESCRIPTORS)) return 0;
  if (readlink(path, program, sizeof program - 1) < 0) return 0;
  Origin origin = {.program = strdup(program), .identity = identity, .start_ticks = INT64_MAX};
  if (!origin.program || !hold_root(&origin, pid)) {
    free(origin.program);
    return 0;
  }
  session->origins[++session->origin_count] = origin;
  return session->origin_count;
}

static uint64_t image_of(const TaskStatus *status) {
  return random_hash(random_mix(status->code_start), status->stack_start);
}

bool session_meet(Session *session, Thread *thread, const TaskStatus *status) {
  Target *target = thread->target;
  if (target->origin && target->image == image_of(status)) return true;
  /* A process that is ending, or is in the middle of an exec, has no stack. */
  uint64_t program = status->stack_start ? identity_of(target->pid, "exe") : 0;
  if (!program) return false;
  uint64_t identity = random_hash(program, root_of(target->pid));
  reader_close(target->reader);
  target->reader = NULL;
  target->image = image_of(status);
  pthread_mutex_lock(&session->mutex);
  uint32_t origin = session->origin_count;
  while (origin > 0 && session->origins[origin].identity != identity) origin--;
  target->origin = origin ? origin : add_origin(session, target->pid, identity);
  target->state_count = 0;
  Origin *found = &session->origins[target->origin];
  if (status->start_ticks < found->start_ticks) found->start_ticks = status->start_ticks;
  pthread_mutex_unlock(&session->mutex);
  return target->origin != 0;
}

/* Samples */

static bool open_reader(Session *session, Target *target) {
  if (target->reader) return true;
  Reader *reader = reader_open(target->pid);
  if (!reader) return false;
  reader_set_store(reader, session->store);
  reader->store_lock = &session->mutex;
  reader->origin = target->origin;
  reader->wants_native = session->wants_native;
  reader->hides_root = true;
  target->reader = reader;
  return true;
}

/* It does not sleep, because the sampled thread would then go on. */
static bool lock_quickly(pthread_mutex_t *mutex) {
  int64_t deadline_ns = clock_now_ns() + SESSION_MAX_DELAY_NS;
  while (pthread_mutex_trylock(mutex) != 0) {
    if (clock_now_ns() > deadline_ns) return false;
  }
  return true;
}

static void note_state(Target *target, uintptr_t main) {
  for (int i = 0; i < target->state_count; i++) {
    if (target->states[i] == main) return;
  }
  if (target->state_count < SESSION_MAX_STATES) {
    target->states[target->state_count++] = main;
  } else {
    target->states[random_mix(main) % SESSION_MAX_STATES] = main;
  }
}

static void keep_last(Thread *thread, const Reader *reader) {
  if (!thread->last) thread->last = malloc(sizeof *thread->last);
  if (thread->last) *thread->last = reader->stack;
}

/* Notes what a proven sample has shown, and returns the number of its sum. */
static int accept_sample(Session *session, Thread *thread, const Moment *moment, bool is_read) {
  Target *target = thread->target;
  Reader *reader = target->reader;
  const Vm *vm = &reader->vm;
  pthread_mutex_lock(&session->mutex);
  Origin *origin = &session->origins[target->origin];
  if (reader->walk.coroutine_count > 0) {
    note_state(target, reader->walk.coroutines[0].main);
    origin->lua = vm->name;
    origin->has_run_traces |= vm->has_run_traces;
    origin->lacks_collector |= vm->interpreter->searched_code && !vm->interpreter->collectors.count;
    thread->has_run_lua = true;
  }
  if (reader->view.error == EPERM) session->error = EPERM;
  if (vm->needs_registers) session->unregistered++;
  thread->has_missed |= !is_read;
  if (is_read && session->keeps_last) keep_last(thread, reader);
  uint32_t sum = is_read ? store_sum_of_stack(session->store, &reader->stack)
                         : store_sum_of_kind(SUM_UNKNOWN, moment->is_waiting);
  pthread_mutex_unlock(&session->mutex);
  return (int)sum;
}

/* The status is read after the stack, and also tells of an exec. The stack is then read again. */
static int read_locked(Session *session, Thread *thread, const Moment *moment, Proof *proof,
                       void *data) {
  Target *target = thread->target;
  for (int attempt = 0; attempt < 2; attempt++) {
    bool has_reader = target->origin && open_reader(session, target);
    if (has_reader) target->reader->vm.needs_registers = false;
    bool is_read = has_reader && reader_read(target->reader, moment);
    TaskStatus status;
    if (!task_read_status(thread->status_fd, &status) || !proof(thread, &status, data)) return -1;
    if (has_reader && target->image == image_of(&status)) {
      return accept_sample(session, thread, moment, is_read);
    }
    if (!session_meet(session, thread, &status)) break;
  }
  return (int)store_sum_of_kind(SUM_UNKNOWN, moment->is_waiting);
}

int session_read(Session *session, Thread *thread, const Moment *moment, Proof *proof, void *data) {
  if (!lock_quickly(&thread->target->mutex)) return -1;
  int sum = read_locked(session, thread, moment, proof, data);
  pthread_mutex_unlock(&thread->target->mutex);
  return sum;
}

void session_charge(Session *session, int sum, int64_t weight_ns) {
  pthread_mutex_lock(&session->mutex);
  if (sum < 0) session->unproven_ns += weight_ns;
  store_charge(session->store, sum < 0 ? store_sum_of_kind(SUM_UNKNOWN, false) : (uint32_t)sum,
               weight_ns);
  pthread_mutex_unlock(&session->mutex);
}

/* Opening and closing */

int session_open(Session *session) {
  pthread_mutex_init(&session->mutex, NULL);
  pthread_mutex_init(&session->census_mutex, NULL);
  session->closing_fd = eventfd(0, EFD_CLOEXEC);
  if (session->closing_fd < 0) return errno;
  session->store = store_open(STORE_MAX_STACKS);
  session->origins = calloc(SESSION_MAX_ORIGINS + 1, sizeof *session->origins);
  if (!session->store || !session->origins) return ENOMEM;
  Sampling *sampling = &session->store->sampling;
  *sampling = (Sampling){session->mode, NS_PER_SECOND / session->period_ns, METHOD_OUTSIDE,
                         .has_ended = true};
  session->events_error = events_open(session);
  if (session->events_error == EMFILE || session->events_error == ENFILE)
    return session->events_error;
  sampling->uses_perf = !session->events_error;
  if (session->events_error) events_close(session);
  int error = sampling->uses_perf ? events_start(session) : 0;
  if (error) return error;
  census_take(session, NULL);
  if (session->error == EMFILE) return EMFILE;
  error = session_start_thread(&session->rounds, rounds_run, session);
  session->has_rounds = !error;
  return error;
}

void session_end(Session *session) {
  session->is_running = false;
  session->is_closing = true;
  if (session->closing_fd >= 0) eventfd_write(session->closing_fd, 1);
  if (session->has_rounds) pthread_join(session->rounds, NULL);
  session->has_rounds = false;
  events_close(session);
}

void session_close(Session *session) {
  session_end(session);
  for (Thread *thread = session->threads; thread; thread = thread->next) thread->has_ended = true;
  for (Target *target = session->targets; target; target = target->next) target->has_ended = true;
  session_sweep(session);
  for (uint32_t origin = 1; origin <= session->origin_count; origin++) {
    free(session->origins[origin].program);
    io_close(&session->origins[origin].root_fd);
    io_close(&session->origins[origin].mounts_fd);
  }
  free(session->origins);
  store_close(session->store);
  session->store = NULL;
  io_close(&session->closing_fd);
}
