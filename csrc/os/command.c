#include "os/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/io.h"
#include "os/signals.h"

#define REPORT_BYTES offsetof(CommandRun, output_size)

/* The kernel starts a program's peak memory at that of the process that executed it, and a fork has
 * only the pages that it touches. This one also does nothing but wait, so it sees the end at once.
 */
static void supervise(CommandRun *run, ProcessOptions *options, int report) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  (void)signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  options->executed_ns = &run->started_ns;
  run->error = process_spawn(&run->process, options);
  int status = 0;
  if (!run->error && wait4(run->process.pid, &status, 0, &run->usage) < 0) run->error = errno;
  run->ended_ns = clock_now_ns();
  run->process.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  run->process.exit_status = WEXITSTATUS(status);
  struct rusage own;
  getrusage(RUSAGE_SELF, &own);
  run->floor_kb = own.ru_maxrss;
  _exit(io_write(report, run, REPORT_BYTES));
}

/* Returns false once there is nothing to read. */
static bool keep_output(CommandRun *run, int fd) {
  char bytes[1 << 16];
  ssize_t got = read(fd, bytes, sizeof bytes);
  if (got <= 0) return false;
  size_t fresh = (size_t)got < sizeof run->output ? (size_t)got : sizeof run->output;
  size_t room = sizeof run->output - fresh;
  size_t old = run->output_size < room ? run->output_size : room;
  memmove(run->output, run->output + run->output_size - old, old);
  memcpy(run->output + old, bytes + got - fresh, fresh);
  run->output_size = old + fresh;
  return true;
}

/* What it left running may hold the output open, so the report is what ends this. */
static int await_report(CommandRun *run, int output, int report) {
  struct pollfd watched[] = {{.fd = output, .events = POLLIN}, {.fd = report, .events = POLLIN}};
  while (!watched[1].revents) {
    if (signals_caught()) return EINTR;
    if (poll(watched, 2, 100) > 0 && watched[0].revents) keep_output(run, output);
  }
  for (int pieces = 0; pieces < 32 && keep_output(run, output);) pieces++;
  return read(report, run, REPORT_BYTES) == REPORT_BYTES ? run->error : ECHILD;
}

int command_run(CommandRun *run, const char *program, const char *const *argv) {
  int output[] = {-1, -1};
  int report[] = {-1, -1};
  *run = (CommandRun){0};
  pid_t pid = pipe2(output, O_CLOEXEC) == 0 && pipe2(report, O_CLOEXEC) == 0 ? fork() : -1;
  if (pid == 0) {
    supervise(run,
              &(ProcessOptions){.argv = argv,
                                .program = program,
                                .fds = {PROCESS_NULL, output[1], output[1], PROCESS_INHERIT},
                                .die_with_parent = true},
              report[1]);
  }
  int error = pid < 0 ? errno : 0;
  io_close(&report[1]);
  if (!error) {
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    error = await_report(run, output[0], report[0]);
    if (error == EINTR) kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
    }
  }
  io_close(&output[0]);
  io_close(&output[1]);
  io_close(&report[0]);
  return error;
}
