/* Measures a command from a forked supervisor process, which sends back a report through a pipe.
 *
 * The supervisor exists for three reasons. The kernel starts a program's peak memory at that of
 * the process that executed it, and a fork has only the pages that it touches. The supervisor
 * also does nothing but wait, so it sees the command end at once. And it adopts the command's
 * orphans, so that it can end exactly the processes that the command left running. */
#include "base/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/family.h"
#include "base/io.h"
#include "base/signals.h"

/* A signal that comes just before poll is noticed after at most this long. */
#define POLL_MS 100

/* A process that could not be ended might write for ever, so the last reads are limited. */
#define MAX_FINAL_READS 32

/* This tells the supervisor to end the command and all that it started. */
#define STOP_SIGNAL SIGTERM

enum { READ_END, WRITE_END };

/* Waits for the command to end, and reaps its orphans meanwhile. Returns EINTR if the supervisor's
 * parent asks it to stop. All signals must be blocked. */
static int await_command(CommandReport *report, int *status) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, STOP_SIGNAL);
  while (true) {
    pid_t ended = wait4(-1, status, WNOHANG, &report->usage);
    if (ended < 0) return errno;
    if (ended == report->process.pid) return 0;
    if (ended > 0) continue;
    siginfo_t info;
    int received = sigwaitinfo(&awaited, &info);
    if (received == STOP_SIGNAL && info.si_pid == getppid()) return EINTR;
  }
}

/* Runs in the supervisor, and ends it. */
static void supervise(const char *program, const char *const *argv, int output_fd, int report_fd) {
  signals_block_all(NULL);
  (void)signal(SIGCHLD, SIG_DFL);
  /* The supervisor dies with its parent, and becomes the parent of the command's orphans. */
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  CommandReport report = {0};
  ProcessOptions options = {
      .argv = argv,
      .program = program,
      .fds = {PROCESS_NULL, output_fd, output_fd, PROCESS_INHERIT},
      .die_with_parent = true,
      .executed_ns = &report.started_ns,
  };
  int status = 0;
  report.error = process_spawn(&report.process, &options);
  if (!report.error) report.error = await_command(&report, &status);
  report.ended_ns = clock_now_ns();
  report.process.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  report.process.exit_status = WEXITSTATUS(status);

  struct rusage own_usage;
  getrusage(RUSAGE_SELF, &own_usage);
  report.floor_kb = own_usage.ru_maxrss;
  report.left_running = family_end_descendants();
  _exit(io_write(report_fd, &report, sizeof report));
}

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

/* Reads once, and keeps the last bytes of all the output. Returns false if there was nothing. */
static bool read_output(CommandRun *run, int fd) {
  char bytes[1 << 16];
  ssize_t got = read(fd, bytes, sizeof bytes);
  if (got <= 0) return false;
  size_t new_kept = smaller((size_t)got, sizeof run->output);
  size_t old_kept = smaller(run->output_size, sizeof run->output - new_kept);
  memmove(run->output, run->output + run->output_size - old_kept, old_kept);
  memcpy(run->output + old_kept, bytes + got - new_kept, new_kept);
  run->output_size = old_kept + new_kept;
  return true;
}

/* Collects output until the report comes. It does not wait for the end of the output, because a
 * process that could not be ended may hold that open. */
static int await_report(CommandRun *run, int output_fd, int report_fd) {
  enum { OUTPUT, REPORT };
  struct pollfd watched[] = {
      [OUTPUT] = {.fd = output_fd, .events = POLLIN},
      [REPORT] = {.fd = report_fd, .events = POLLIN},
  };
  fcntl(output_fd, F_SETFL, O_NONBLOCK);
  while (!watched[REPORT].revents) {
    if (signals_caught()) return EINTR;
    int ready = poll(watched, 2, POLL_MS);
    if (ready > 0 && watched[OUTPUT].revents) read_output(run, output_fd);
  }
  for (int reads = 0; reads < MAX_FINAL_READS; reads++) {
    if (!read_output(run, output_fd)) break;
  }
  ssize_t got = read(report_fd, &run->report, sizeof run->report);
  if (got != sizeof run->report) return ECHILD;
  return run->report.error;
}

/* Forks the supervisor, collects the output and the report, and waits for the supervisor to end. */
static int run_supervised(CommandRun *run, const char *program, const char *const *argv,
                          const int output_pipe[2], int report_pipe[2]) {
  pid_t supervisor = fork();
  if (supervisor < 0) return errno;
  if (supervisor == 0) supervise(program, argv, output_pipe[WRITE_END], report_pipe[WRITE_END]);
  /* With this end closed, the death of the supervisor ends the wait for its report. */
  io_close(&report_pipe[WRITE_END]);
  int error = await_report(run, output_pipe[READ_END], report_pipe[READ_END]);
  if (error == EINTR) kill(supervisor, STOP_SIGNAL);
  pid_t reaped;
  do {
    reaped = waitpid(supervisor, NULL, 0);
  } while (reaped < 0 && errno == EINTR);
  return error;
}

int command_run(CommandRun *run, const char *program, const char *const *argv) {
  *run = (CommandRun){0};
  int output_pipe[] = {-1, -1};
  int report_pipe[] = {-1, -1};
  bool have_pipes = pipe2(output_pipe, O_CLOEXEC) == 0 && pipe2(report_pipe, O_CLOEXEC) == 0;
  int error = have_pipes ? run_supervised(run, program, argv, output_pipe, report_pipe) : errno;
  for (int end = READ_END; end <= WRITE_END; end++) {
    io_close(&output_pipe[end]);
    io_close(&report_pipe[end]);
  }
  return error;
}
