/* Parses the files stat and schedstat. */
#include "base/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

/* The kernel calls this flag PF_FORKNOEXEC. */
#define FORKED_WITHOUT_EXEC 0x40

int task_open(pid_t pid, pid_t tid, const char *name) {
  char path[64];
  (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
  return open(path, O_RDONLY | O_CLOEXEC);
}

bool task_read_status(int fd, TaskStatus *status) {
  /* These are the numbers of the fields in proc_pid_stat(5). */
  enum {
    STATE = 3,
    PARENT,
    FLAGS = 9,
    SYSTEM = 15,
    CHILD_USER,
    CHILD_SYSTEM,
    START = 22,
    CODE = 26,
    STACK = 28,
    CPU = 39
  };
  char line[1024];
  ssize_t size = pread(fd, line, sizeof line - 1, 0);
  line[size > 0 ? size : 0] = '\0';
  char *name = strchr(line, '(');
  /* The name may itself hold spaces and brackets. */
  char *at = strrchr(line, ')');
  if (!name || !at || strlen(at) < sizeof ") R") return false;
  *status = (TaskStatus){.state = at[2]};
  (void)snprintf(status->name, sizeof status->name, "%.*s", (int)(at - name - 1), name + 1);
  uint64_t fields[CPU + 1];
  at += sizeof ") R" - 1;
  for (int field = STATE + 1; field <= CPU; field++) fields[field] = strtoull(at, &at, 10);
  status->cpu = (int)fields[CPU];
  status->start_ticks = (int64_t)fields[START];
  status->system_ticks = (int64_t)fields[SYSTEM];
  status->children_ticks = (int64_t)(fields[CHILD_USER] + fields[CHILD_SYSTEM]);
  status->children_system_ticks = (int64_t)fields[CHILD_SYSTEM];
  status->stack_start = fields[STACK];
  status->code_start = fields[CODE];
  status->parent = (pid_t)fields[PARENT];
  status->is_fork = fields[FLAGS] & FORKED_WITHOUT_EXEC;
  return true;
}

bool task_read_times(int fd, TaskTimes *times) {
  char line[96];
  ssize_t size = pread(fd, line, sizeof line - 1, 0);
  if (size <= 0) return false;
  line[size] = '\0';
  char *at = line;
  times->run_ns = strtoll(at, &at, 10);
  times->delay_ns = strtoll(at, &at, 10);
  times->arrivals = strtoll(at, &at, 10);
  return true;
}

bool task_read_process_status(pid_t pid, TaskStatus *status) {
  char path[32];
  (void)snprintf(path, sizeof path, "/proc/%d/stat", pid);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  bool is_read = task_read_status(fd, status);
  io_close(&fd);
  return is_read;
}

int64_t task_unix_ns_of_ticks(int64_t ticks) {
  int64_t boot_ns = clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME);
  return boot_ns + ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}
