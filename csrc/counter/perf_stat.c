/* Starts `perf stat`, and speaks its control protocol: one line for a command, and "ack" back. */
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

#include "base/clock.h"
#include "base/io.h"
#include "base/self.h"

/* A FIFO that never had a writer does not report the writer's death. So while waiting for an
 * answer, the process is checked this often. */
#define CHECK_INTERVAL_NS 10000000

/* perf logs every command, even with -o, and a pipe that nobody drains would stall it. So the log
 * is a file in memory, which is emptied whenever perf has been switched off this many times. */
#define DISABLES_PER_LOG 1000
#define MAX_LOG_BYTES (1 << 20)

static int64_t earlier(int64_t a_ns, int64_t b_ns) {
  return a_ns < b_ns ? a_ns : b_ns;
}

/* Waits until perf acknowledges a command. Returns 0 or an errno. */
static int await_ack(PerfStat *perf) {
  int64_t deadline_ns = clock_now_ns() + perf->timeout_ns;
  for (;;) {
    int64_t next_check_ns = clock_now_ns() + CHECK_INTERVAL_NS;
    bool hung_up = false;
    if (io_wait(perf->ack, earlier(next_check_ns, deadline_ns)) == 0) {
      char bytes[16]; /* perf sends "ack\n" and a NUL in one write. */
      ssize_t got = read(perf->ack, bytes, sizeof bytes);
      if (got > 0) return memchr(bytes, '\n', (size_t)got) ? 0 : EPROTO;
      hung_up = got == 0;
    }
    /* After it hangs up, perf may still be printing the reason, so it gets time to end.
     * Otherwise the deadline is 0, which only checks whether perf has ended. */
    int64_t end_by_ns = hung_up ? next_check_ns : 0;
    if (process_wait(&perf->process, end_by_ns) == 0) return EPIPE;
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
  if (error) {
    /* perf cannot be used any more, because a late answer would be taken for the next one. */
    process_close(&perf->process);
    return error;
  }
  if (on) return 0;
  perf->disables++;
  if (perf->disables % DISABLES_PER_LOG != 0) return 0;
  return ftruncate(perf->log, 0) == 0 ? 0 : errno;
}

/* Returns the host's environment with LC_ALL=C, because perf prints decimal commas in some locales.
 * The caller frees the array, but not its strings. Returns NULL when out of memory. */
static const char **environment_with_c_locale(void) {
  size_t count = 0;
  while (environ && environ[count]) count++;
  const char **env = calloc(count + 2, sizeof *env);
  if (!env) return NULL;
  env[0] = "LC_ALL=C";
  size_t size = 1;
  for (size_t i = 0; i < count; i++) {
    if (strncmp(environ[i], "LC_ALL=", strlen("LC_ALL=")) == 0) continue;
    env[size] = environ[i];
    size++;
  }
  return env;
}

static int create_fifo(int directory, const char *name, int mode, int *fd) {
  if (mkfifoat(directory, name, 0600) != 0) return errno;
  *fd = openat(directory, name, mode | O_NONBLOCK | O_CLOEXEC);
  return *fd < 0 ? errno : 0;
}

static int spawn(PerfStat *perf, const char *const *argv, const char *directory) {
  perf->log = memfd_create("perf stat", MFD_CLOEXEC);
  if (perf->log < 0) return errno;
  if (fcntl(perf->log, F_SETFL, O_APPEND) != 0) return errno;
  const char **env = environment_with_c_locale();
  if (!env) return ENOMEM;
  /* die_with_parent kills perf when the thread that started it ends. Only the main thread asks for
   * that, because another may end long before the handle does. Without it, perf still ends
   * when the process that it counts has. */
  bool on_main_thread = gettid() == self_pid();
  ProcessOptions options = {
      .argv = argv,
      .env = env,
      .directory = directory,
      .fds = {PROCESS_NULL, perf->log, perf->log, PROCESS_INHERIT},
      .own_group = true,
      .die_with_parent = on_main_thread,
  };
  int error = process_spawn(&perf->process, &options);
  free((void *)env);
  return error;
}

/* Starts perf in an empty directory, and leaves that empty again. */
static int start_in_directory(PerfStat *perf, const char *const *argv, const char *path) {
  int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return errno;
  /* The control FIFO is open for reading too, so that it never waits for perf or raises SIGPIPE. */
  int error = create_fifo(directory, "ctl", O_RDWR, &perf->control);
  if (!error) error = create_fifo(directory, "ack", O_RDONLY, &perf->ack);
  if (!error) error = spawn(perf, argv, path);
  /* The answer to any command shows that perf is ready. "disable" is as harmless as "ping", which
   * older versions of perf lack. */
  if (!error) error = perf_stat_switch(perf, false);
  unlinkat(directory, "ctl", 0);
  unlinkat(directory, "ack", 0);
  close(directory);
  return error;
}

int perf_stat_start(PerfStat *perf, const char *const *argv, int64_t timeout_ns) {
  *perf = (PerfStat){.open = true, .control = -1, .ack = -1, .log = -1, .timeout_ns = timeout_ns};
  const char *parent = getenv("TMPDIR");
  if (!parent || parent[0] == '\0') parent = "/tmp";
  char path[PATH_MAX];
  int length = snprintf(path, sizeof path, "%s/luaperf-XXXXXX", parent);
  if (length >= PATH_MAX) return ENAMETOOLONG;
  if (!mkdtemp(path)) return errno;
  int error = start_in_directory(perf, argv, path);
  rmdir(path);
  return error;
}

int perf_stat_end(PerfStat *perf) {
  if (perf->process.parent != self_pid()) return EPERM;
  int64_t deadline_ns = clock_now_ns() + perf->timeout_ns;
  process_signal(&perf->process, SIGINT);
  for (;;) {
    /* A signal just before perf polls leaves perf asleep for a second, unless a command comes. */
    send_command(perf, "disable\n");
    int64_t next_check_ns = clock_now_ns() + CHECK_INTERVAL_NS;
    if (process_wait(&perf->process, earlier(next_check_ns, deadline_ns)) == 0) return 0;
    if (clock_now_ns() >= deadline_ns) return ETIMEDOUT;
  }
}

void perf_stat_log(const PerfStat *perf, Buffer *out) {
  off_t offset = 0;
  while (offset < MAX_LOG_BYTES) {
    char bytes[4096];
    ssize_t got = pread(perf->log, bytes, sizeof bytes, offset);
    if (got <= 0) return;
    buffer_add(out, bytes, (size_t)got);
    offset += got;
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
