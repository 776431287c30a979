/* Starts children with vfork, and waits for them. The functions named child_* run in the child,
 * which shares the parent's memory until it executes its program. A pidfd is a descriptor that
 * becomes readable when a process ends. */
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/self.h"
#include "base/signals.h"

/* Where there is no pidfd to wait on, the child is checked this often. */
#define POLL_INTERVAL_NS 1000000

/* Where there is no close_range, the descriptors below this are closed one by one. */
#define FALLBACK_FD_LIMIT 4096

/* Removes the parent's handlers, which must not run on the shared memory, and unblocks signals. */
static void child_reset_signals(void) {
  const struct sigaction default_action = {.sa_handler = SIG_DFL};
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0) continue;
    if (action.sa_handler != SIG_IGN) sigaction(number, &default_action, NULL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Gives the child its descriptors. All are first copied to higher numbers, because a source may
 * itself have one of the numbers that are being assigned. */
static int child_place_descriptors(const int *fds) {
  int copies[PROCESS_FDS];
  for (int i = 0; i < PROCESS_FDS; i++) {
    copies[i] = -1;
    if (fds[i] == PROCESS_INHERIT) continue;
    int source = fds[i] == PROCESS_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : fds[i];
    if (source < 0) return errno;
    copies[i] = fcntl(source, F_DUPFD_CLOEXEC, PROCESS_FDS);
    if (copies[i] < 0) return errno;
  }
  for (int i = 0; i < PROCESS_FDS; i++) {
    if (copies[i] < 0) continue;
    if (dup2(copies[i], i) < 0) return errno;
  }
  return 0;
}

/* A child that outlives the host must not keep the host's sockets and pipes open. */
static void child_close_other_descriptors(void) {
  const int first = STDERR_FILENO + 1;
#ifdef SYS_close_range
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
#endif
  for (int fd = first; fd < FALLBACK_FD_LIMIT; fd++) close(fd);
}

/* Sets the child up and executes its program. It returns only on failure. */
static int child_execute(const ProcessOptions *options, pid_t parent) {
  if (options->detached) setsid();
  if (options->own_group) setpgid(0, 0);
  if (options->die_with_parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool parent_died_first = getppid() != parent;
    if (parent_died_first) return ESRCH;
  }
  int error = child_place_descriptors(options->fds);
  if (error) return error;
  if (options->detached) child_close_other_descriptors();
  if (options->directory && chdir(options->directory) != 0) return errno;
  child_reset_signals();
  const char *program = options->program ? options->program : options->argv[0];
  char *const *env = options->env ? (char *const *)options->env : environ;
  if (options->executed_ns) *options->executed_ns = clock_now_ns();
  execvpe(program, (char *const *)options->argv, env);
  return errno;
}

int process_spawn(Process *process, const ProcessOptions *options) {
  *process = (Process){.parent = self_pid(), .own_group = options->own_group, .exit_status = -1};
  process->outlives_handle = options->outlives_handle;
  sigset_t before;
  signals_block_all(&before);
  /* This uses vfork because posix_spawn cannot set the parent-death signal, and because fork would
   * make every page of the host fault again, which luaperf would count. */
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
  signals_restore(&before);
  if (error) return error;
  process->pid = pid;
  process->running = true;
  return 0;
}

Process process_of_group_leader(pid_t pid) {
  return (Process){
      .pid = pid,
      .parent = self_pid(),
      .running = true,
      .own_group = true,
      .exit_status = -1,
  };
}

/* Reaps the child if it has ended, and then clears `running`. `flags` is WNOHANG, or 0 to block
 * until the child ends or a signal comes. */
static void reap(Process *process, int flags) {
  if (!process->running) return;
  siginfo_t info = {0};
  if (waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOWAIT | flags) != 0) {
    /* Any failure but a signal means that the host reaped the child first. */
    if (errno != EINTR) process->running = false;
    return;
  }
  if (info.si_pid == 0) return;
  /* The group is killed before its leader is reaped, while its number cannot have been reused. */
  if (process->own_group) kill(-process->pid, SIGKILL);
  waitpid(process->pid, NULL, 0);
  process->running = false;
  if (info.si_code == CLD_EXITED) {
    process->exit_status = info.si_status;
  } else {
    process->signal = info.si_status;
  }
}

/* Sleeps until the child may have ended. Without a pidfd, which is missing before Linux 5.3 and
 * may be filtered out, that is a short fixed time. */
static int await_change(int pidfd, int64_t deadline_ns) {
  int64_t next_check_ns = clock_now_ns() + POLL_INTERVAL_NS;
  if (pidfd >= 0 || next_check_ns >= deadline_ns) return io_wait(pidfd, deadline_ns);
  int error = io_wait(-1, next_check_ns);
  return error == ETIMEDOUT ? 0 : error;
}

int process_wait(Process *process, int64_t deadline_ns) {
  reap(process, deadline_ns == NO_DEADLINE ? 0 : WNOHANG);
  if (!process->running) return 0;
  if (deadline_ns == NO_DEADLINE) return EINTR;
  int pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
  int error = 0;
  while (!error) {
    reap(process, WNOHANG);
    if (!process->running) break;
    error = await_change(pidfd, deadline_ns);
  }
  io_close(&pidfd);
  return error;
}

void process_signal(const Process *process, int signal) {
  if (process->running && process->parent == self_pid()) kill(process->pid, signal);
}

void process_close(Process *process) {
  if (process->parent != self_pid() || process->outlives_handle) process->running = false;
  reap(process, WNOHANG);
  process_signal(process, SIGKILL);
  while (process->running) reap(process, 0);
}
