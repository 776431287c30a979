/* Installs, forwards to and restores signal handlers. */
#include "stack/handlers.h"

#include <pthread.h>
#include <stddef.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) {
  pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  pthread_mutex_unlock(&mutex);
}

/* A forked child must not start with the mutex held by a thread that it does not have. */
static void hold_across_fork(void) {
  pthread_atfork(lock, unlock, unlock);
}

bool handler_is_installed(const Handler *handler) {
  struct sigaction action;
  return sigaction(handler->signal, NULL, &action) == 0 && action.sa_sigaction == handler->function;
}

static void install(Handler *handler) {
  sigaction(handler->signal, NULL, &handler->host);
  struct sigaction action = {.sa_sigaction = handler->function, .sa_mask = handler->host.sa_mask};
  action.sa_flags = SA_SIGINFO | SA_RESTART | (handler->host.sa_flags & SA_ONSTACK);
  sigaction(handler->signal, &action, NULL);
}

void handler_acquire(Handler *handler) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, hold_across_fork);
  lock();
  if (handler->users == 0 && !handler_is_installed(handler)) install(handler);
  handler->users++;
  unlock();
}

void handler_release(Handler *handler) {
  lock();
  handler->users--;
  if (handler->users == 0 && handler_is_installed(handler)) {
    sigaction(handler->signal, &handler->host, NULL);
  }
  unlock();
}

/* Lets a fault end the process. A real one happens again when the handler returns. */
static void take_default_action(int signal, const siginfo_t *info) {
  struct sigaction action = {.sa_handler = SIG_DFL};
  sigaction(signal, &action, NULL);
  bool was_sent = info->si_code <= 0;
  if (was_sent) (void)raise(signal);
}

void handler_forward(Handler *handler, siginfo_t *info, void *context) {
  struct sigaction host = handler->host;
  if (host.sa_handler == SIG_DFL || host.sa_handler == SIG_IGN) {
    take_default_action(handler->signal, info);
    return;
  }
  if (host.sa_flags & SA_RESETHAND) handler->host = (struct sigaction){.sa_handler = SIG_DFL};
  if (host.sa_flags & SA_SIGINFO) {
    host.sa_sigaction(handler->signal, info, context);
  } else {
    host.sa_handler(handler->signal);
  }
}
