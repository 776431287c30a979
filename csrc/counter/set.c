/* Opens, switches and reads groups of counters with perf_event_open. */
#include "counter/set.h"

#include <errno.h>
#include <linux/version.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/self.h"
#include "counter/user_read.h"

/* While a child that inherited a group is exiting, its copy lacks members for a moment, and reading
 * fails with ECHILD. Such a read is repeated this many times, with this pause. */
#define MAX_READ_RETRIES 1000
#define READ_RETRY_US 100

/* The layout of what read(2) returns, given the read_format that open_member asks for. */
typedef struct {
  int64_t size;
  int64_t enabled_ns;
  int64_t running_ns;
  int64_t values[COUNT_MAX_EVENTS];
} GroupRecord;

void counter_request_threads_only(CounterRequest *request) {
#if LINUX_VERSION_CODE >= KERNEL_VERSION(5, 13, 0)
  request->attr.inherit_thread = 1;
#else
  /* Older headers lack the field. A reserved bit gets the same refusal as an old kernel gives. */
  request->attr.__reserved_1 = 1;
#endif
}

/* Returns the counter's descriptor, or -1. A `leader` of -1 starts a new group. */
static int open_member(CounterRequest *request, int leader) {
  struct perf_event_attr *attr = &request->attr;
  attr->size = sizeof *attr;
  attr->read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  /* Only the leader is ever switched, and the other members count whenever it does. Switching them
   * all with PERF_IOC_FLAG_GROUP silently leaves the counts of members from another PMU too low,
   * from the second enable on. */
  bool is_leader = leader < 0;
  attr->disabled = is_leader;
  if (!is_leader) attr->enable_on_exec = false;
  if (request->user_read) user_read_request(attr);
  return (int)syscall(SYS_perf_event_open, attr, request->pid, request->cpu, leader,
                      PERF_FLAG_FD_CLOEXEC);
}

static int leader_fd(const CounterGroup *group) {
  return group->members[0].fd;
}

static int group_add(CounterGroup *group, CounterRequest *request) {
  if (group->size == COUNT_MAX_EVENTS) return E2BIG;
  CounterMember *members = realloc(group->members, (size_t)(group->size + 1) * sizeof *members);
  if (!members) return ENOMEM;
  group->members = members;
  int leader = group->size > 0 ? leader_fd(group) : -1;
  int fd = open_member(request, leader);
  if (fd < 0) return errno;
  members[group->size] = (CounterMember){
      .fd = fd,
      .slot = request->slot,
      .times = request->times,
      .user_read = request->user_read,
  };
  ioctl(fd, PERF_EVENT_IOC_ID, &members[group->size].id);
  group->size++;
  return 0;
}

static bool has_descriptor(const CounterMember *member) {
  uint64_t id;
  return ioctl(member->fd, PERF_EVENT_IOC_ID, &id) == 0 && id == member->id;
}

bool counter_set_is_intact(const CounterSet *set) {
  for (int i = 0; i < set->size; i++) {
    if (!has_descriptor(&set->groups[i].members[0])) return false;
  }
  return true;
}

int counter_set_add(CounterSet *set, int group, CounterRequest *request) {
  if (group < set->size) return group_add(&set->groups[group], request);
  int added = set->size;
  CounterGroup *groups = realloc(set->groups, (size_t)(set->size + 1) * sizeof *groups);
  if (!groups) return ENOMEM;
  set->groups = groups;
  groups[added] = (CounterGroup){0};
  set->size++;
  int error = group_add(&groups[added], request);
  if (error) counter_set_truncate(set, added);
  return error;
}

static void group_unmap(CounterGroup *group) {
  for (int k = 0; k < group->size; k++) user_read_unmap(&group->members[k].page);
}

void counter_set_truncate(CounterSet *set, int keep) {
  while (set->size > keep) {
    set->size--;
    CounterGroup *group = &set->groups[set->size];
    if (set->mapper == self_pid()) group_unmap(group);
    for (int k = group->size - 1; k >= 0; k--) {
      if (has_descriptor(&group->members[k])) close(group->members[k].fd);
    }
    free(group->members);
  }
  if (set->size == 0) {
    free(set->groups);
    set->groups = NULL;
  }
}

int counter_set_enable(const CounterSet *set) {
  for (int i = 0; i < set->size; i++) {
    if (ioctl(leader_fd(&set->groups[i]), PERF_EVENT_IOC_ENABLE, 0) != 0) return errno;
  }
  return 0;
}

/* The groups stop in reverse order, so that later groups count less of the starting and stopping.
 */
int counter_set_disable(const CounterSet *set) {
  for (int i = set->size - 1; i >= 0; i--) {
    if (ioctl(leader_fd(&set->groups[i]), PERF_EVENT_IOC_DISABLE, 0) != 0) return errno;
  }
  return 0;
}

/* Does what read(2) does. After a system call, the return from each function that was called before
 * it is mispredicted, so this leaves out the C library's function where it can. */
static inline ssize_t read_inline(int fd, void *bytes, size_t size) {
#if defined(__x86_64__) && !defined(__clang_analyzer__)
  ssize_t result = SYS_read;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(fd), "S"(bytes), "d"(size)
                   : "rcx", "r11", "memory");
  if (result >= 0) return result;
  errno = (int)-result;
  return -1;
#else
  return read(fd, bytes, size);
#endif
}

/* Reads all members with one system call. Returns 0 or an errno. */
static int group_read(const CounterGroup *group, GroupRecord *record) {
  size_t size = offsetof(GroupRecord, values) + (size_t)group->size * sizeof(int64_t);
  ssize_t got = read_inline(leader_fd(group), record, size);
  for (int retries = 0; got < 0 && errno == ECHILD && retries < MAX_READ_RETRIES; retries++) {
    usleep(READ_RETRY_US);
    got = read(leader_fd(group), record, size);
  }
  if (got < 0) return errno;
  return (size_t)got == size ? 0 : EIO;
}

/* Reads without a system call. Returns false if a member is not on the hardware just now. The
 * leader is read last, so the record has its times. */
static bool group_read_user(const CounterGroup *group, GroupRecord *record) {
  for (int k = group->size - 1; k >= 0; k--) {
    Count count;
    if (!user_read(group->members[k].page, &count)) return false;
    record->values[k] = count.value;
    record->enabled_ns = count.enabled_ns;
    record->running_ns = count.running_ns;
  }
  return true;
}

static bool is_between(int64_t value, int64_t low, int64_t high) {
  return low <= value && value <= high;
}

/* Returns whether a read in user space falls between two reads by the kernel. It has to be tried,
 * because a hypervisor may offer the instruction and get it wrong. */
static bool group_user_read_agrees(const CounterGroup *group) {
  GroupRecord before;
  GroupRecord user;
  GroupRecord after;
  ioctl(leader_fd(group), PERF_EVENT_IOC_ENABLE, 0);
  bool all_read = group_read(group, &before) == 0;
  if (all_read) all_read = group_read_user(group, &user);
  if (all_read) all_read = group_read(group, &after) == 0;
  ioctl(leader_fd(group), PERF_EVENT_IOC_DISABLE, 0);
  if (!all_read) return false;
  for (int k = 0; k < group->size; k++) {
    if (!is_between(user.values[k], before.values[k], after.values[k])) return false;
  }
  return is_between(user.enabled_ns, before.enabled_ns, after.enabled_ns);
}

/* Maps the page of each member, and returns whether all of them have one. */
static bool group_map(CounterGroup *group) {
  for (int k = 0; k < group->size; k++) {
    CounterMember *member = &group->members[k];
    if (member->user_read && !member->page) member->page = user_read_map(member->fd);
    if (!member->page) return false;
  }
  return true;
}

int counter_set_map(CounterSet *set) {
  int mapped = 0;
  set->mapper = self_pid();
  set->mapping_thread = pthread_self();
  for (int i = 0; i < set->size; i++) {
    CounterGroup *group = &set->groups[i];
    bool works = group_map(group);
    if (works) works = group_user_read_agrees(group);
    if (works) {
      mapped++;
    } else {
      group_unmap(group);
    }
  }
  return mapped;
}

/* Returns what a member adds to its slot. The times in the record are those of the whole group. */
static Count member_count(CounterTimes times, int64_t value, const GroupRecord *record) {
  switch (times) {
    case TIMES_RUNNING:
      return (Count){.value = value, .running_ns = record->running_ns};
    case TIMES_NONE:
      return (Count){.value = value};
    case TIMES_REFERENCE:
      return (Count){.enabled_ns = record->running_ns};
    default:
      return (Count){value, record->enabled_ns, record->running_ns};
  }
}

/* Reads in user space where that is possible, and otherwise asks the kernel. */
static int group_read_fastest(const CounterSet *set, const CounterGroup *group,
                              GroupRecord *record) {
  bool mapped = group->members[0].page && pthread_equal(set->mapping_thread, pthread_self());
  if (mapped && group_read_user(group, record)) return 0;
  return group_read(group, record);
}

int counter_set_read(const CounterSet *set, Count *slots) {
  for (int i = 0; i < set->size; i++) {
    const CounterGroup *group = &set->groups[i];
    GroupRecord record;
    int error = group_read_fastest(set, group, &record);
    if (error) return error;
    for (int k = 0; k < group->size; k++) {
      const CounterMember *member = &group->members[k];
      Count count = member_count(member->times, record.values[k], &record);
      slots[member->slot] = count_plus(slots[member->slot], count);
    }
  }
  return 0;
}
