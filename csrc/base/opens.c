/* Logs opened files with ptrace. A seccomp filter stops the traced processes at the system calls
 * that open a file, and at no others. The kernel then names the file behind the new descriptor,
 * so it does not matter how the program spelled the path, or which library it used. */
#include "base/opens.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"

#define TRACE_OPTIONS                                                                        \
  (PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | \
   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL)

/* PTRACE_O_TRACESYSGOOD marks a stop at the end of a system call with this signal. */
#define SYSCALL_STOP (SIGTRAP | 0x80)

/* These system calls have the same number on every architecture, but older headers lack them. */
#define IO_URING_SETUP 425
#define OPENAT2 437

/* These two instructions of a filter stop the process if the system call has this number. */
#define STOP_AT(number) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (number), 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE)

enum { READ_END, WRITE_END };

/* The fork that goes on with the caller's work. */
static volatile pid_t subject;

/* The architecture of the subject, which is known from its first open. */
static uint32_t own_architecture;

/* The C libraries disagree on the declarations of ptrace, so the kernel's own are used. */
static long trace(long request, pid_t thread, uintptr_t address, uintptr_t data) {
  return syscall(SYS_ptrace, request, (long)thread, address, data);
}

static bool is_thread_of_subject(pid_t thread) {
  return syscall(SYS_tgkill, subject, thread, 0) == 0;
}

/* Logs the file behind a link in /proc, if it is a regular file. */
static int log_link(int log_fd, pid_t thread, const char *link, bool is_written) {
  struct stat file;
  char path[PATH_MAX];
  ssize_t length = readlink(link, path, sizeof path);
  if (length < 0 || stat(link, &file) != 0) {
    /* Another thread may have closed the descriptor, or the process may have been killed. */
    return errno == ENOENT || errno == ESRCH ? 0 : errno;
  }
  if (!S_ISREG(file.st_mode)) return 0;
  char record[PATH_MAX + 64];
  int size = snprintf(record, sizeof record, "%c%c %jd:%jd %.*s",
                      is_thread_of_subject(thread) ? 's' : 'c', is_written ? 'w' : 'r',
                      (intmax_t)file.st_dev, (intmax_t)file.st_ino, (int)length, path);
  return io_write(log_fd, record, (size_t)size + 1);
}

/* Logs the file that a thread has just opened, if it succeeded. */
static int log_open(int log_fd, pid_t thread) {
  struct ptrace_syscall_info call = {0};
  if (trace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, (uintptr_t)&call) < 0) {
    return errno == ESRCH ? 0 : errno;
  }
  if (!own_architecture) own_architecture = call.arch;
  if (call.op != PTRACE_SYSCALL_INFO_EXIT || call.exit.is_error) return 0;
  char link[64];
  (void)snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, (int)call.exit.rval);
  /* The permissions of the link itself are those with which the file was opened. */
  struct stat access;
  bool is_written = lstat(link, &access) == 0 && (access.st_mode & S_IWUSR);
  return log_link(log_fd, thread, link, is_written);
}

/* Logs the program that a thread has just executed. That of another architecture, such as a 32-bit
 * one, has other numbers for its system calls, and so cannot be followed. */
static int log_program(int log_fd, pid_t thread) {
  struct ptrace_syscall_info call = {0};
  bool is_known = trace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, (uintptr_t)&call) >= 0;
  if (is_known && own_architecture && call.arch != own_architecture) return ENOEXEC;
  char link[64];
  (void)snprintf(link, sizeof link, "/proc/%d/exe", thread);
  return log_link(log_fd, thread, link, false);
}

/* Logs what a stopped thread has done, and lets it go on. */
static int resume(int log_fd, pid_t thread, int status) {
  int event = status >> 16;
  int signal = WSTOPSIG(status);
  long request = PTRACE_CONT;
  int delivered = 0;
  int error = 0;
  if (signal == SYSCALL_STOP) {
    error = log_open(log_fd, thread);
  } else if (event == PTRACE_EVENT_SECCOMP) {
    /* The thread stops again when the call returns. */
    request = PTRACE_SYSCALL;
  } else if (event == PTRACE_EVENT_EXEC) {
    error = log_program(log_fd, thread);
  } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
    /* A signal such as SIGSTOP has stopped the process, and it stays so. */
    request = PTRACE_LISTEN;
  } else if (event == 0) {
    delivered = signal;
  }
  trace(request, thread, 0, (uintptr_t)delivered);
  return error;
}

static void pass_on(int signal) {
  kill(subject, signal);
}

/* Writes the log until the subject ends, and then exits with the status that a shell would give.
 * If a record is lost it exits at once, which kills the subject before it can read the log. */
_Noreturn static void follow(int log_fd) {
  const struct sigaction passing = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
  sigaction(SIGINT, &passing, NULL);
  while (true) {
    int status;
    pid_t thread = waitpid(-1, &status, __WALL);
    if (thread < 0) _exit(EXIT_FAILURE);
    if (WIFSTOPPED(status)) {
      if (resume(log_fd, thread, status) != 0) _exit(EXIT_FAILURE);
    } else if (thread == subject) {
      _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
  }
}

static int stop_at_opens(void) {
  struct sock_filter instructions[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
#ifdef SYS_open
      STOP_AT(SYS_open),
      STOP_AT(SYS_creat),
#endif
      STOP_AT(SYS_openat),
      STOP_AT(OPENAT2),
      /* An io_uring opens files with no system call. Without one, programs use the calls above. */
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IO_URING_SETUP, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {sizeof instructions / sizeof *instructions, instructions};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return errno;
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 ? 0 : errno;
}

#ifdef __SANITIZE_ADDRESS__
/* LeakSanitizer needs ptrace for itself at the exit, and fails in a process that is traced. */
static void exit_before_leak_check(void) {
  (void)fflush(NULL);
  _exit(EXIT_SUCCESS);
}
#endif

/* Runs in the fork. It waits until the original process has tried to attach. */
static int become_subject(int outcome_fd) {
  int error = ECHILD;
  if (read(outcome_fd, &error, sizeof error) < 0) return errno;
#ifdef __SANITIZE_ADDRESS__
  (void)atexit(exit_before_leak_check);
#endif
  return error ? error : stop_at_opens();
}

int opens_start(int *log_fd) {
  *log_fd = memfd_create("luaperf-opens", MFD_CLOEXEC);
  int outcome[2];
  if (*log_fd < 0 || pipe2(outcome, O_CLOEXEC) != 0) return errno;
  subject = fork();
  if (subject < 0) return errno;
  if (subject > 0) {
    /* A handler of the host's, such as nginx's, would take the subject's stops away from waitpid.
     */
    (void)signal(SIGCHLD, SIG_DFL);
    int error = trace(PTRACE_SEIZE, subject, 0, TRACE_OPTIONS) == 0 ? 0 : errno;
    io_write(outcome[WRITE_END], &error, sizeof error);
    follow(*log_fd);
  }
  close(outcome[WRITE_END]);
  int error = become_subject(outcome[READ_END]);
  close(outcome[READ_END]);
  return error;
}
