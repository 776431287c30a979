/* Puts a handler of faults in front of the host's, for as long as any profiler needs it. */
#ifndef LUAPERF_STACK_HANDLERS_H
#define LUAPERF_STACK_HANDLERS_H

#include <signal.h>
#include <stdbool.h>

/* There is one for each signal, in static storage. Only the first two fields are given. */
typedef struct {
  int signal;
  void (*function)(int signal, siginfo_t *info, void *context);
  int users;
  struct sigaction host;
} Handler;

/* Adds a user, and installs the handler if it is the first. */
void handler_acquire(Handler *handler);

/* Removes a user. The last one puts the host's handler back, unless the host has set another. */
void handler_release(Handler *handler);

/* Returns whether the signal would reach the handler. It is safe in a signal handler. */
bool handler_is_installed(const Handler *handler);

/* Does with a signal what the host would have done. It is for `function` to call. */
void handler_forward(Handler *handler, siginfo_t *info, void *context);

#endif
