/* Starts child processes, and makes sure that each is reaped. To reap a child is to collect its
 * exit status once it has ended. */
#ifndef LUAPERF_BASE_PROCESS_H
#define LUAPERF_BASE_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The caller chooses the child's descriptors 0 to 3. Each is a descriptor of the parent, or one of
 * the two values below. */
#define PROCESS_FDS 4
#define PROCESS_INHERIT (-1) /* The child has what the parent has at that number. */
#define PROCESS_NULL (-2)    /* The child has /dev/null. */

typedef struct {
  const char *const *argv;
  const char *program;    /* The file to execute. With NULL, argv[0] is looked up on PATH. */
  const char *const *env; /* With NULL, the child has the parent's environment. */
  const char *directory;  /* With NULL, the child starts in the parent's directory. */
  int fds[PROCESS_FDS];
  /* The child leads a process group. The terminal's signals then do not reach it, and whatever it
   * started is killed when it ends. */
  bool own_group;
  /* The child is killed when the calling thread ends, even if the process goes on. */
  bool die_with_parent;
  /* The child goes on when its Process is closed. */
  bool outlives_handle;
  /* The child leads a session, away from the terminal, and keeps no descriptor above 2. */
  bool detached;
  /* Unless it is NULL, this gets the time just before the program is executed. */
  int64_t *executed_ns;
} ProcessOptions;

/* All zeroes is a valid Process that was never started. */
typedef struct {
  pid_t pid;
  pid_t parent;
  bool running;
  bool own_group;
  bool outlives_handle;
  int exit_status; /* -1 if a signal ended the child, or if the host reaped it first. */
  int signal;      /* The signal that ended the child, or 0. */
} Process;

/* Starts a child with no signal blocked. A failure to execute the program is this call's error. */
int process_spawn(Process *process, const ProcessOptions *options);

/* Returns the Process of a running child that was started in another way, and has its own group. */
Process process_of_group_leader(pid_t pid);

/* Returns 0 once the child has ended, ETIMEDOUT at the deadline, or EINTR on a signal. */
int process_wait(Process *process, int64_t deadline_ns);

/* Sends a signal if the child still runs. Does nothing in a fork of the parent. */
void process_signal(const Process *process, int signal);

/* Kills and reaps the child if it still runs. Does nothing in a fork of the parent, or with
 * `outlives_handle`. */
void process_close(Process *process);

#endif
