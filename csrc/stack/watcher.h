/* Samples the waits of a thread from a second thread. A signal would cut a wait short, and one that
 * came afterwards would find another stack. */
#ifndef LUAPERF_STACK_WATCHER_H
#define LUAPERF_STACK_WATCHER_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "stack/native.h"

typedef struct {
  /* These are given before watcher_open. The two functions are called in the watcher's thread.
   * `read` reads the stack of the waiting thread, and returns false if that is unknown. If the
   * thread has not run since, `charge` adds a sample to the stack that was last read. It may do so
   * many times. An unknown stack is read again each time. */
  bool (*read)(void *user, const Registers *registers);
  void (*charge)(void *user, int64_t weight_ns);
  void *user;
  int64_t period_ns;
  bool may_be_blind; /* It opens even if the kernel hides the state. Waits then have no stack. */

  bool is_open;
  pid_t process;
  pid_t thread; /* The one that is watched. */
  char state_path[64];
  int state_fd;
  struct stat state_file; /* Tells it from whatever else the program may open as state_fd. */
  pthread_t watching;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  bool is_closing;
  _Atomic bool is_parked;
  _Atomic bool is_running;
  _Atomic uint64_t rounds;
} Watcher;

/* Reads /proc/PID/task/TID/syscall. Returns false if the thread is running or ready to run.
 * Otherwise it gives the two registers that the kernel tells, or none if it refuses. */
bool watcher_read_wait(int fd, Registers *registers);

/* Opens a stopped watcher of the calling thread. Returns 0 or an errno. */
int watcher_open(Watcher *watcher);

void watcher_start(Watcher *watcher);
void watcher_stop(Watcher *watcher);

/* Ends the watcher's thread. A forked child may call it, and it is harmless on a closed watcher. */
void watcher_close(Watcher *watcher);

#endif
