/* Finds the threads and processes of a session in /proc, and adds up their CPU time. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/self.h"
#include "tool/attach/session.h"

/* A process is followed up to the root through at most this many parents. */
#define MAX_ANCESTORS 256

/* The session's threads need so many descriptors for the files that they read in passing. */
#define SPARE_DESCRIPTORS 3

typedef struct {
  Session *session;
  void (*visit)(Session *session, pid_t tid);
  Buffer pids; /* The processes to look at. It grows as their children are found. */
  Buffer tids; /* The threads that were found. */
  int64_t
      tree_ns; /* This and the next are the times of those processes and all that they reaped. */
  int64_t tree_system_ns;
} Census;

static size_t count_of(const Buffer *ids) {
  return ids->size / sizeof(pid_t);
}

static pid_t id_at(const Buffer *ids, size_t place) {
  return ((const pid_t *)ids->bytes)[place];
}

static bool has_id(const Buffer *ids, pid_t id) {
  for (size_t place = 0; place < count_of(ids); place++) {
    if (id_at(ids, place) == id) return true;
  }
  return false;
}

static void add_process(Census *census, pid_t pid) {
  bool has_room = count_of(&census->pids) < SESSION_MAX_THREADS;
  if (has_room && !has_id(&census->pids, pid)) buffer_add(&census->pids, &pid, sizeof pid);
}

static void add_children(Census *census, pid_t pid, pid_t tid) {
  int fd = task_open(pid, tid, "children");
  char text[4096];
  pid_t child = 0;
  for (ssize_t size; fd >= 0 && (size = read(fd, text, sizeof text)) > 0;) {
    for (ssize_t i = 0; i < size; i++) {
      /* A space follows each number. The tool itself may descend from the process that it samples.
       */
      if (text[i] == ' ' && child != getpid()) add_process(census, child);
      child = text[i] == ' ' ? 0 : child * 10 + (text[i] - '0');
    }
  }
  io_close(&fd);
}

static int64_t ns_of_ticks(int64_t ticks) {
  return ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

static int64_t process_cpu_ns(pid_t pid) {
  clockid_t clock;
  struct timespec time = {0};
  if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
  return (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* For another process, the kernel tells this only in whole ticks. */
static int64_t reaped_cpu_ns(pid_t pid, const TaskStatus *status) {
  struct rusage usage;
  if (pid != getpid() || getrusage(RUSAGE_CHILDREN, &usage) != 0)
    return ns_of_ticks(status->children_ticks);
  return self_cpu_ns(&usage);
}

static void note_times(Session *session, Target *target, int64_t cpu_ns, int64_t system_ns) {
  pthread_mutex_lock(&session->mutex);
  if (!session->has_census) {
    target->first_cpu_ns = cpu_ns;
    target->first_system_ns = system_ns;
  }
  if (cpu_ns > target->first_cpu_ns) target->cpu_ns = cpu_ns - target->first_cpu_ns;
  target->system_ns = system_ns - target->first_system_ns;
  pthread_mutex_unlock(&session->mutex);
}

/* A command descends from its supervisor, which is a fork of the root. The root's other children
 * execute a program. So does the supervisor's child, which until then has the root's Lua in it. */
bool census_is_command(const Session *session, pid_t pid) {
  bool has_program = false;
  TaskStatus status;
  for (int i = 0; i < MAX_ANCESTORS && task_read_process_status(pid, &status); i++) {
    if (status.parent == session->root) return has_program && status.is_fork;
    has_program = has_program || !status.is_fork;
    pid = status.parent;
    if (pid <= 1) break;
  }
  return false;
}

static void count_process(Census *census, pid_t pid) {
  Session *session = census->session;
  bool is_spared = session->spares_root && pid == session->root;
  if (!is_spared && session->only_commands) {
    is_spared = !session_knows(session, pid) && !census_is_command(session, pid);
  }
  TaskStatus status;
  if (!task_read_process_status(pid, &status)) return;
  int64_t cpu_ns = is_spared ? 0 : process_cpu_ns(pid);
  int64_t system_ns = is_spared ? 0 : ns_of_ticks(status.system_ticks);
  census->tree_ns += cpu_ns + reaped_cpu_ns(pid, &status);
  census->tree_system_ns += system_ns + ns_of_ticks(status.children_system_ticks);
  char path[32];
  maps_proc_path(path, sizeof path, pid, "task", "");
  DIR *directory = opendir(path);
  for (const struct dirent *entry; directory && (entry = readdir(directory));) {
    pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (!tid) continue;
    if (census->visit) census->visit(session, tid);
    if (session->follows_children) add_children(census, pid, tid);
    Thread *thread = is_spared ? NULL : session_take_thread(session, pid, tid);
    if (!thread) continue;
    /* A zombie still tells its time, but has ended. */
    if (tid != pid || status.state != 'Z') buffer_add(&census->tids, &tid, sizeof tid);
    note_times(session, thread->target, cpu_ns, system_ns);
    if (tid == pid && pthread_mutex_trylock(&thread->target->mutex) == 0) {
      session_meet(session, thread, &status);
      pthread_mutex_unlock(&thread->target->mutex);
    }
    session_give_back(session, thread);
  }
  if (directory) closedir(directory);
}

/* Marks what was there before the census and has not been found. `newest` was the newest then. */
static void mark_ended(Census *census, Thread *newest) {
  Session *session = census->session;
  for (Thread *thread = newest; thread; thread = thread->next) {
    if (!has_id(&census->tids, thread->tid)) thread->has_ended = true;
  }
  for (Target *target = session->targets; target; target = target->next) {
    Thread *thread = session->threads;
    while (thread && (thread->target != target || thread->has_ended)) thread = thread->next;
    if (!thread) target->has_ended = true;
  }
}

static void raise_to(int64_t *total, int64_t value) {
  if (value > *total) *total = value;
}

/* Two sums are each too low in their own way. One lacks the children that came and went between two
 * censuses, and the other those that a process outside the session has reaped. */
static void update_totals(Census *census) {
  Session *session = census->session;
  int64_t cpu_ns = session->ended_cpu_ns;
  int64_t system_ns = session->ended_system_ns;
  for (const Target *target = session->targets; target; target = target->next) {
    cpu_ns += target->cpu_ns;
    system_ns += target->system_ns;
  }
  raise_to(&session->cpu_ns, cpu_ns);
  raise_to(&session->system_ns, system_ns);
  if (!session->has_census) {
    session->first_tree_ns = census->tree_ns;
    session->first_tree_system_ns = census->tree_system_ns;
  }
  if (!session->follows_children) return;
  raise_to(&session->cpu_ns, census->tree_ns - session->first_tree_ns);
  raise_to(&session->system_ns, census->tree_system_ns - session->first_tree_system_ns);
}

/* A file in /proc that cannot be opened is taken for that of a process which has ended. This finds
 * the other cause. A new descriptor gets the lowest free number. */
static bool has_spare_descriptors(const Session *session) {
  int fd = fcntl(session->closing_fd, F_DUPFD_CLOEXEC, 0);
  bool has_spare = fd >= 0 && fd + SPARE_DESCRIPTORS <= sysconf(_SC_OPEN_MAX);
  io_close(&fd);
  return has_spare;
}

bool census_take(Session *session, void (*visit)(Session *session, pid_t tid)) {
  Census census = {.session = session, .visit = visit};
  pthread_mutex_lock(&session->census_mutex);
  /* The root's number may be another process's once it has ended. */
  if (!session->has_census || session->spares_root) add_process(&census, session->root);
  pthread_mutex_lock(&session->mutex);
  Thread *newest = session->threads;
  for (const Target *target = session->targets; target; target = target->next) {
    if (!target->has_ended) add_process(&census, target->pid);
  }
  pthread_mutex_unlock(&session->mutex);
  for (size_t place = 0; place < count_of(&census.pids); place++) {
    count_process(&census, id_at(&census.pids, place));
  }
  pthread_mutex_lock(&session->mutex);
  if (!has_spare_descriptors(session)) session->error = EMFILE;
  if (!census.tids.failed && !census.pids.failed) mark_ended(&census, newest);
  update_totals(&census);
  session->has_census = true;
  bool has_new = false;
  for (const Thread *thread = session->threads; thread != newest; thread = thread->next) {
    has_new = has_new || has_id(&census.tids, thread->tid);
  }
  pthread_mutex_unlock(&session->mutex);
  session_sweep(session);
  pthread_mutex_unlock(&session->census_mutex);
  buffer_free(&census.pids);
  buffer_free(&census.tids);
  return has_new;
}
