#include "os/sibling.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/io.h"
#include "os/self.h"
#include "os/signals.h"

/* The twin's process id, with its channel attached; or -1 alone. */
typedef struct {
  pid_t pid;
  struct iovec part;
  struct msghdr message;
  _Alignas(struct cmsghdr) char attachment[CMSG_SPACE(sizeof(int))];
} Notice;

static void notice_init(Notice *notice, pid_t pid, bool attached) {
  *notice = (Notice){.pid = pid, .part = {&notice->pid, sizeof pid}};
  notice->message = (struct msghdr){.msg_iov = &notice->part,
                                    .msg_iovlen = 1,
                                    .msg_control = attached ? notice->attachment : NULL,
                                    .msg_controllen = attached ? sizeof notice->attachment : 0};
}

static void announce(int channel, pid_t pid, int twin_channel) {
  Notice notice;
  notice_init(&notice, pid, pid > 0);
  struct cmsghdr *header = CMSG_FIRSTHDR(&notice.message);
  if (header) {
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &twin_channel, sizeof twin_channel);
  }
  while (sendmsg(channel, &notice.message, MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

/* fork() cannot make a sibling. So this does by hand what it does for the C library: the thread's
 * id, which pthread calls rely on, and its list of robust locks. Other processors order the
 * arguments of clone differently. */
static pid_t fork_sibling(void) {
#if defined(__x86_64__) || defined(__aarch64__)
  pid_t *thread_id = NULL;
  void *locks = NULL;
  size_t locks_size = 0;
  if (prctl(PR_GET_TID_ADDRESS, &thread_id) != 0 || !thread_id || *thread_id != getpid() ||
      syscall(SYS_get_robust_list, 0, &locks, &locks_size) != 0) {
    return -1;
  }
  pid_t pid = (pid_t)syscall(SYS_clone, (long)(CLONE_PARENT | SIGCHLD), 0L, 0L, 0L, 0L);
  if (pid == 0) {
    *thread_id = (pid_t)syscall(SYS_set_tid_address, thread_id);
    syscall(SYS_set_robust_list, locks, locks_size);
  }
  return pid;
#else
  return -1;
#endif
}

/* The two share their pages until one writes, and those faults would be counted as the benchmark's.
 */
static void unshare_heap(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return;
  uintptr_t start = UINTPTR_MAX;
  char line[256];
  while (start == UINTPTR_MAX && fgets(line, sizeof line, maps)) {
    if (strstr(line, " rw-p ") && strstr(line, " [heap]\n")) start = strtoul(line, NULL, 16);
  }
  (void)fclose(maps);
  volatile char *end = sbrk(0);
  for (uintptr_t at = start; at < (uintptr_t)end; at += (uintptr_t)getpagesize()) {
    volatile char *byte = end - ((uintptr_t)end - at);
    *byte = *byte;
  }
}

void twin_split(int channel, const char *directory) {
  int ends[] = {-1, -1};
  int place = open(directory ? directory : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
  bool ready = place >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
  pid_t pid = ready ? fork_sibling() : -1;
  if (pid == 0) {
    if (setpgid(0, 0) != 0 || fchdir(place) != 0 || dup3(ends[1], channel, O_CLOEXEC) < 0) {
      _exit(127);
    }
    signals_end_group_with_parent();
  } else {
    announce(channel, pid, ends[0]);
  }
  io_close(&place);
  io_close(&ends[0]);
  io_close(&ends[1]);
  if (pid >= 0) unshare_heap();
}

int twin_adopt(int channel, int64_t deadline_ns, Process *twin, int *twin_channel) {
  int error;
  while ((error = io_wait(channel, deadline_ns)) == EINTR) {
  }
  if (error) return error;
  Notice notice;
  notice_init(&notice, -1, true);
  if (recvmsg(channel, &notice.message, MSG_CMSG_CLOEXEC) != sizeof notice.pid) return EPIPE;
  if (notice.pid <= 0) return ENOSYS;
  *twin = (Process){.pid = notice.pid,
                    .parent = self_pid(),
                    .running = true,
                    .own_group = true,
                    .exit_status = -1};
  struct cmsghdr *header = CMSG_FIRSTHDR(&notice.message);
  if (!header) {
    process_close(twin);
    return EMFILE;
  }
  memcpy(twin_channel, CMSG_DATA(header), sizeof *twin_channel);
  return 0;
}
