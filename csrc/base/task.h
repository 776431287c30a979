/* Reads what /proc says of a process or of one of its threads. */
#ifndef LUAPERF_BASE_TASK_H
#define LUAPERF_BASE_TASK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What /proc/PID/task/TID/stat says. */
typedef struct {
  char name[16];
  char state;
  pid_t parent;
  bool is_fork; /* It has executed no program since it was forked. */
  int cpu;
  int64_t start_ticks;
  int64_t system_ticks;
  int64_t children_ticks; /* This and the next are those of the children that were reaped. */
  int64_t children_system_ticks;
  uintptr_t code_start; /* This and the next change when the process executes a program. */
  uintptr_t stack_start;
} TaskStatus;

/* What /proc/PID/task/TID/schedstat says. */
typedef struct {
  int64_t run_ns;
  int64_t delay_ns; /* Time in which it was ready to run. */
  int64_t arrivals; /* How often it has been put on a CPU. */
} TaskTimes;

/* Opens a file in /proc/PID/task/TID. */
int task_open(pid_t pid, pid_t tid, const char *name);

/* These return false if the thread or the process has gone, or is hidden. */
bool task_read_status(int fd, TaskStatus *status);
bool task_read_times(int fd, TaskTimes *times);
bool task_read_process_status(pid_t pid, TaskStatus *status);

/* Returns the time since 1970 that a status has as `start_ticks`. */
int64_t task_unix_ns_of_ticks(int64_t ticks);

#endif
