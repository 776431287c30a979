/* Makes a sibling with clone(CLONE_PARENT), and passes its channel to the parent over a socket. */
#include "base/sibling.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/pages.h"
#include "base/signals.h"

/* What the worker sends to the parent: the sibling's process id, with the parent's end of its
 * channel attached. If there is no sibling, the id is -1 and nothing is attached. */
typedef struct {
  pid_t pid;
  struct iovec payload;
  struct msghdr message;
  _Alignas(struct cmsghdr) char attachment[CMSG_SPACE(sizeof(int))];
} Announcement;

static void announcement_init(Announcement *announcement, pid_t pid, bool with_attachment) {
  *announcement = (Announcement){
      .pid = pid,
      .payload = {.iov_base = &announcement->pid, .iov_len = sizeof pid},
      .message = {.msg_iov = &announcement->payload, .msg_iovlen = 1},
  };
  if (with_attachment) {
    announcement->message.msg_control = announcement->attachment;
    announcement->message.msg_controllen = sizeof announcement->attachment;
  }
}

/* Sends the Announcement on `channel`. SCM_RIGHTS is how a socket carries a descriptor. */
static void announce(int channel, pid_t pid, int sibling_channel) {
  Announcement announcement;
  announcement_init(&announcement, pid, pid > 0);
  struct cmsghdr *header = CMSG_FIRSTHDR(&announcement.message);
  if (header) {
    header->cmsg_len = CMSG_LEN(sizeof sibling_channel);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &sibling_channel, sizeof sibling_channel);
  }
  ssize_t sent;
  do {
    sent = sendmsg(channel, &announcement.message, MSG_NOSIGNAL);
  } while (sent < 0 && errno == EINTR);
}

/* Returns like fork, which cannot make a sibling. So this calls clone, and then does what fork does
 * for the C library: it sets the thread's id, which pthread calls rely on, and its list of robust
 * locks. It fails on other processors, where the arguments of clone may have another order. */
static pid_t clone_as_sibling(void) {
#if defined(__x86_64__) || defined(__aarch64__)
  pid_t *thread_id = NULL;
  if (prctl(PR_GET_TID_ADDRESS, &thread_id) != 0) return -1;
  if (!thread_id || *thread_id != getpid()) return -1;
  void *locks = NULL;
  size_t locks_size = 0;
  if (syscall(SYS_get_robust_list, 0, &locks, &locks_size) != 0) return -1;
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

/* Gives the sibling its own process group, directory and channel. The sibling exits if that
 * fails. */
static void set_up_sibling(int directory_fd, int new_channel, int channel) {
  if (setpgid(0, 0) != 0) _exit(127);
  if (fchdir(directory_fd) != 0) _exit(127);
  if (dup3(new_channel, channel, O_CLOEXEC) < 0) _exit(127);
  signals_end_group_with_parent();
}

void sibling_fork(int channel, const char *directory) {
  enum { PARENT_END, SIBLING_END };
  int ends[] = {-1, -1};
  int directory_fd = open(directory ? directory : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
  pid_t pid = -1;
  if (directory_fd >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
    pid = clone_as_sibling();
  }
  if (pid == 0) {
    set_up_sibling(directory_fd, ends[SIBLING_END], channel);
  } else {
    announce(channel, pid, ends[PARENT_END]);
  }
  io_close(&directory_fd);
  io_close(&ends[PARENT_END]);
  io_close(&ends[SIBLING_END]);
  /* If there is a sibling, both it and the worker do this. */
  if (pid >= 0) pages_touch_heap();
}

int sibling_adopt(int channel, int64_t deadline_ns, Process *sibling, int *sibling_channel) {
  int error;
  do {
    error = io_wait(channel, deadline_ns);
  } while (error == EINTR);
  if (error) return error;

  Announcement announcement;
  announcement_init(&announcement, -1, true);
  ssize_t got = recvmsg(channel, &announcement.message, MSG_CMSG_CLOEXEC);
  if (got != sizeof announcement.pid) return EPIPE;
  if (announcement.pid <= 0) return ENOSYS;
  *sibling = process_of_group_leader(announcement.pid);
  struct cmsghdr *header = CMSG_FIRSTHDR(&announcement.message);
  if (!header) {
    /* The kernel drops the attachment when this process has no free descriptor for it. */
    process_close(sibling);
    return EMFILE;
  }
  memcpy(sibling_channel, CMSG_DATA(header), sizeof *sibling_channel);
  return 0;
}
