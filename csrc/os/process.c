#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/io.h"
#include "os/self.h"

#define NAP_NS 1000000

/* The child shares the parent's memory until exec, so the parent's handlers must not run in it. */
static void child_reset_signals(void) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    }
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
}

/* In two steps, because a source may itself have one of the numbers being assigned. */
static int child_place_descriptors(const int *fds) {
  int moved[PROCESS_FDS];
  for (int i = 0; i < PROCESS_FDS; i++) {
    moved[i] = -1;
    if (fds[i] == PROCESS_INHERIT) continue;
    int source = fds[i] == PROCESS_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : fds[i];
    moved[i] = source < 0 ? -1 : fcntl(source, F_DUPFD_CLOEXEC, PROCESS_FDS);
    if (moved[i] < 0) return errno;
  }
  for (int i = 0; i < PROCESS_FDS; i++) {
    if (moved[i] >= 0 && dup2(moved[i], i) < 0) return errno;
  }
  return 0;
}

/* One that outlives the host must not keep its sockets and pipes open. */
static void child_close_others(void) {
#ifdef SYS_close_range
  if (syscall(SYS_close_range, 3, ~0U, 0) == 0) return;
#endif
  for (int fd = 3; fd < 4096; fd++) close(fd);
}

/* Returns only on failure. */
static int child_execute(const ProcessOptions *options, pid_t parent) {
  if (options->detached) setsid();
  if (options->own_group) setpgid(0, 0);
  if (options->die_with_parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) return ESRCH;
  }
  int error = child_place_descriptors(options->fds);
  if (error) return error;
  if (options->detached) child_close_others();
  if (options->directory && chdir(options->directory) != 0) return errno;
  child_reset_signals();
  char *const *env = options->env ? (char *const *)options->env : environ;
  if (options->executed_ns) *options->executed_ns = clock_now_ns();
  execvpe(options->program ? options->program : options->argv[0], (char *const *)options->argv,
          env);
  return errno;
}

int process_spawn(Process *process, const ProcessOptions *options) {
  *process = (Process){.parent = self_pid(), .own_group = options->own_group, .exit_status = -1};
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  /* posix_spawn cannot set the parent-death signal, and fork would make every page of the host
   * fault again, which is something that we count. */
  volatile int error = 0;
  /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
  pid_t pid = vfork();
  if (pid == 0) {
    error = child_execute(options, process->parent);
    _exit(127);
  }
  /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
  if (pid < 0) error = errno;
  if (pid > 0 && error) waitpid(pid, NULL, 0);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error) return error;
  process->pid = pid;
  process->running = true;
  return 0;
}

/* Returns whether the child has ended. */
static bool reap(Process *process, int flags) {
  siginfo_t info = {0};
  if (waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOWAIT | flags) != 0) {
    if (errno != EINTR) process->running = false;
    return !process->running;
  }
  if (info.si_pid == 0) return false;
  /* Until the leader is reaped, nobody else can be given the number of its group. */
  if (process->own_group) kill(-process->pid, SIGKILL);
  waitpid(process->pid, NULL, 0);
  process->running = false;
  if (info.si_code == CLD_EXITED) {
    process->exit_status = info.si_status;
  } else {
    process->signal = info.si_status;
  }
  return true;
}

int process_wait(Process *process, int64_t deadline_ns) {
  if (!process->running || reap(process, WNOHANG)) return 0;
  if (deadline_ns == NO_DEADLINE) return reap(process, 0) ? 0 : EINTR;
  /* Without a pidfd (before Linux 5.3, or filtered out) this naps and looks again. */
  int pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
  int error = 0;
  while (!error && !reap(process, WNOHANG)) {
    int64_t nap_ns = clock_now_ns() + NAP_NS;
    bool napping = pidfd < 0 && nap_ns < deadline_ns;
    error = io_wait(pidfd, napping ? nap_ns : deadline_ns);
    if (napping && error == ETIMEDOUT) error = 0;
  }
  io_close(&pidfd);
  return error;
}

void process_signal(const Process *process, int signal) {
  if (process->running && process->parent == self_pid()) kill(process->pid, signal);
}

void process_close(Process *process) {
  if (process->parent != self_pid()) process->running = false;
  if (!process->running || reap(process, WNOHANG)) return;
  kill(process->pid, SIGKILL);
  while (process->running) reap(process, 0);
}
