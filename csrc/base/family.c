/* Finds a process's children and orphans, from wait and from /proc. */
#include "base/family.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/task.h"

#define INIT_PID 1

/* A search for children can miss one that forks and exits meanwhile. After this many searches that
 * kill nothing, the remaining children are taken to be out of reach. */
#define MAX_IDLE_SEARCHES 16

typedef struct {
  pid_t pid;
  pid_t parent;
  bool is_zombie;
  long long start_ticks;
} Status;

/* Returns false if the process has gone, or is hidden. */
static bool read_status(pid_t pid, Status *status) {
  TaskStatus task;
  if (!task_read_process_status(pid, &task)) return false;
  *status = (Status){pid, task.parent, task.state == 'Z', task.start_ticks};
  return true;
}

/* Reads the next process of a listing of /proc. Returns false at the end. */
static bool next_process(DIR *listing, Status *status) {
  for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid > 0 && read_status(pid, status)) return true;
  }
  return false;
}

bool family_has_children(void) {
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

bool family_has_threads(void) {
  /* The directory has two links of its own, and one for each thread. */
  struct stat threads;
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink > 3;
}

/* The kernel keeps no account of the children of a process that ignores SIGCHLD. */
static bool may_have_reaped_a_child(void) {
  struct rusage children;
  getrusage(RUSAGE_CHILDREN, &children);
  struct sigaction action;
  sigaction(SIGCHLD, NULL, &action);
  return children.ru_maxrss > 0 || action.sa_handler == SIG_IGN || (action.sa_flags & SA_NOCLDWAIT);
}

/* A clock tick is long, so the ids decide between two processes that started in the same one. */
static bool is_younger(const Status *process, const Status *than) {
  if (process->start_ticks == than->start_ticks) return process->pid > than->pid;
  return process->start_ticks > than->start_ticks;
}

/* An orphan goes to init, or to an ancestor that has asked for orphans. The direct parent is taken
 * not to be one, because a worker's parent is luaperf, whose other children are the rivals. */
static bool may_adopt_orphans(pid_t pid, const Status *self) {
  if (pid == INIT_PID) return true;
  Status ancestor = *self;
  while (read_status(ancestor.parent, &ancestor)) {
    if (ancestor.parent == pid) return true;
  }
  return false;
}

/* The caller could find its orphans exactly by adopting them. But it would not reap them, so code
 * that waits for its daemon to disappear would wait for ever. */
bool family_may_have_orphans(void) {
  if (!may_have_reaped_a_child()) return false;
  Status self;
  if (!read_status(getpid(), &self)) return true;
  DIR *listing = opendir("/proc");
  if (!listing) return true;
  bool found = false;
  Status other;
  while (!found && next_process(listing, &other)) {
    found = !other.is_zombie && is_younger(&other, &self) && may_adopt_orphans(other.parent, &self);
  }
  closedir(listing);
  return found;
}

/* Kills and reaps the present children. A child's id cannot be reused before it is reaped, so no
 * other process can be hit. Returns whether any was killed. */
static bool end_children(void) {
  DIR *listing = opendir("/proc");
  if (!listing) return false;
  bool killed = false;
  pid_t self = getpid();
  Status other;
  while (next_process(listing, &other)) {
    if (other.parent != self) continue;
    /* The /proc of another namespace has other ids, so wait must confirm a running child. */
    if (waitpid(other.pid, NULL, WNOHANG | __WALL) != 0) continue;
    if (kill(other.pid, SIGKILL) != 0) continue;
    waitpid(other.pid, NULL, __WALL);
    killed = true;
  }
  closedir(listing);
  return killed;
}

/* Reaps the children that have ended. Returns whether any other is left. */
static bool reap_ended_children(void) {
  pid_t reaped;
  do {
    reaped = waitpid(-1, NULL, WNOHANG | __WALL);
  } while (reaped > 0);
  return reaped == 0;
}

bool family_end_descendants(void) {
  if (!reap_ended_children()) return false;
  int idle_searches = 0;
  bool any_left = true;
  while (any_left && idle_searches < MAX_IDLE_SEARCHES) {
    bool killed = end_children();
    if (!killed) idle_searches++;
    any_left = reap_ended_children();
  }
  return true;
}
