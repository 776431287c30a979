#include "counter/perf_stat.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/io.h"
#include "os/self.h"

/* A FIFO that never had a writer does not report the writer's death, so look at perf this often. */
#define LOOK_NS 10000000

/* perf logs every command, also with -o, and an undrained pipe would stall it. */
#define COMMANDS_PER_LOG 1000
#define MAX_LOG (1 << 20)

static int await_ack(PerfStat *perf) {
  int64_t deadline_ns = clock_now_ns() + perf->timeout_ns;
  for (;;) {
    int64_t look_ns = clock_now_ns() + LOOK_NS;
    bool ready = io_wait(perf->ack, look_ns < deadline_ns ? look_ns : deadline_ns) == 0;
    char bytes[16]; /* "ack\n" and a NUL, in one write */
    ssize_t got = ready ? read(perf->ack, bytes, sizeof bytes) : -1;
    if (got > 0) return memchr(bytes, '\n', (size_t)got) ? 0 : EPROTO;
    /* After a hang-up, perf may still be printing why. */
    if (process_wait(&perf->process, got == 0 ? look_ns : 0) == 0) return EPIPE;
    if (clock_now_ns() >= deadline_ns) return ETIMEDOUT;
  }
}

static int send_command(PerfStat *perf, const char *line) {
  return write(perf->control, line, strlen(line)) < 0 ? errno : 0;
}

int perf_stat_switch(PerfStat *perf, bool on) {
  if (perf->process.parent != self_pid()) return EPERM;
  if (!perf->process.running) return EPIPE;
  int error = send_command(perf, on ? "enable\n" : "disable\n");
  if (!error) error = await_ack(perf);
  /* A late ack would be taken for the next one. */
  if (error) process_close(&perf->process);
  if (!error && !on && ++perf->commands % COMMANDS_PER_LOG == 0 && ftruncate(perf->log, 0) != 0)
    error = errno;
  return error;
}

/* The host's environment with LC_ALL=C: in another locale, perf prints decimal commas. */
static const char **plain_environment(void) {
  size_t count = 0;
  while (environ && environ[count]) count++;
  const char **env = calloc(count + 2, sizeof *env);
  if (!env) return NULL;
  size_t kept = 0;
  env[kept++] = "LC_ALL=C";
  for (size_t i = 0; i < count; i++) {
    if (strncmp(environ[i], "LC_ALL=", strlen("LC_ALL=")) != 0) env[kept++] = environ[i];
  }
  return env;
}

static int open_fifo(int directory, const char *name, int mode, int *fd) {
  if (mkfifoat(directory, name, 0600) == 0)
    *fd = openat(directory, name, mode | O_NONBLOCK | O_CLOEXEC);
  return *fd < 0 ? errno : 0;
}

static int spawn(PerfStat *perf, const char *const *argv, const char *directory) {
  perf->log = memfd_create("perf stat", MFD_CLOEXEC);
  if (perf->log < 0 || fcntl(perf->log, F_SETFL, O_APPEND) != 0) return errno;
  const char **env = plain_environment();
  if (!env) return ENOMEM;
  ProcessOptions options = {
      .argv = argv,
      .env = env,
      .directory = directory,
      .fds = {PROCESS_NULL, perf->log, perf->log, PROCESS_INHERIT},
      .own_group = true,
      /* Another thread may end long before the handle does. perf also ends when its target has. */
      .die_with_parent = gettid() == self_pid(),
  };
  int error = process_spawn(&perf->process, &options);
  free((void *)env);
  return error;
}

int perf_stat_start(PerfStat *perf, const char *const *argv, int64_t timeout_ns) {
  *perf = (PerfStat){.open = true, .control = -1, .ack = -1, .log = -1, .timeout_ns = timeout_ns};
  const char *parent = getenv("TMPDIR");
  char path[PATH_MAX];
  int length =
      snprintf(path, sizeof path, "%s/luaperf-XXXXXX", parent && *parent ? parent : "/tmp");
  if (length >= PATH_MAX) return ENAMETOOLONG;
  if (!mkdtemp(path)) return errno;
  int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  /* Opened for reading too, the control FIFO neither waits for perf nor raises SIGPIPE. */
  int error = directory < 0 ? errno : open_fifo(directory, "ctl", O_RDWR, &perf->control);
  if (!error) error = open_fifo(directory, "ack", O_RDONLY, &perf->ack);
  if (!error) error = spawn(perf, argv, path);
  if (!error) error = perf_stat_switch(perf, false); /* older than "ping", and as harmless */
  if (directory >= 0) {
    unlinkat(directory, "ctl", 0);
    unlinkat(directory, "ack", 0);
    close(directory);
  }
  rmdir(path);
  return error;
}

int perf_stat_end(PerfStat *perf) {
  if (perf->process.parent != self_pid()) return EPERM;
  int64_t deadline_ns = clock_now_ns() + perf->timeout_ns;
  process_signal(&perf->process, SIGINT);
  int error;
  do { /* A signal that comes just before perf polls costs a second, unless a command wakes it. */
    send_command(perf, "disable\n");
    int64_t look_ns = clock_now_ns() + LOOK_NS;
    error = process_wait(&perf->process, look_ns < deadline_ns ? look_ns : deadline_ns);
  } while (error && clock_now_ns() < deadline_ns);
  return error ? ETIMEDOUT : 0;
}

void perf_stat_log(const PerfStat *perf, Buffer *out) {
  char bytes[4096];
  ssize_t got;
  for (off_t at = 0; at < MAX_LOG && (got = pread(perf->log, bytes, sizeof bytes, at)) > 0;
       at += got) {
    buffer_add(out, bytes, (size_t)got);
  }
}

void perf_stat_close(PerfStat *perf) {
  if (!perf->open) return;
  perf->open = false;
  process_close(&perf->process);
  io_close(&perf->control);
  io_close(&perf->ack);
  io_close(&perf->log);
}
