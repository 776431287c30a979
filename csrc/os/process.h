/* Child processes that are always reaped. */
#ifndef LUAPERF_OS_PROCESS_H
#define LUAPERF_OS_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PROCESS_FDS 4
#define PROCESS_INHERIT (-1)
#define PROCESS_NULL (-2)

typedef struct {
  const char *const *argv; /* argv[0] is looked up on PATH */
  const char *program;     /* the file, if it has been looked up already */
  const char *const *env;  /* NULL: the parent's */
  const char *directory;   /* NULL: the parent's */
  int fds[PROCESS_FDS];    /* the child's 0 to 3: a descriptor, PROCESS_INHERIT or PROCESS_NULL */
  bool own_group;          /* out of the terminal's reach, and ended with all that it started */
  bool die_with_parent;    /* the kernel ties this to the calling *thread* */
  bool detached;           /* out of the terminal's reach, and with none of the other descriptors */
  int64_t *executed_ns;    /* unless NULL, gets the time just before the program is executed */
} ProcessOptions;

/* All zeroes is a valid Process that was never started. */
typedef struct {
  pid_t pid;
  pid_t parent;
  bool running;
  bool own_group;
  int exit_status; /* -1 after a signal, or when the host reaped the child first */
  int signal;      /* 0 unless a signal ended it */
} Process;

/* The child starts with no signal blocked. A failure to execute is this call's error. */
int process_spawn(Process *process, const ProcessOptions *options);

/* 0 once the child has ended, else ETIMEDOUT or EINTR. */
int process_wait(Process *process, int64_t deadline_ns);

void process_signal(const Process *process, int signal);

/* Kills and reaps the child if it still runs. Does nothing in a fork of the parent. */
void process_close(Process *process);

#endif
