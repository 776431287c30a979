#include "counter/set.h"

#include <errno.h>
#include <linux/version.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counter/user_read.h"
#include "os/self.h"

/* What read(2) gives for the read_format below. */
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
  request->attr.__reserved_1 = 1; /* older headers lack the field; draw the same refusal */
#endif
}

static int open_member(CounterRequest *request, int leader) {
  struct perf_event_attr *attr = &request->attr;
  attr->size = sizeof *attr;
  attr->read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  /* Only the leader is ever switched. PERF_IOC_FLAG_GROUP silently leaves members from another
   * PMU too low, from the second enable on. */
  attr->disabled = leader < 0;
  attr->enable_on_exec &= attr->disabled;
  if (request->user_read) user_read_request(attr);
  return (int)syscall(SYS_perf_event_open, attr, request->pid, request->cpu, leader,
                      PERF_FLAG_FD_CLOEXEC);
}

static int group_add(CounterGroup *group, CounterRequest *request) {
  if (group->size == COUNT_MAX_EVENTS) return E2BIG;
  CounterMember *members = realloc(group->members, (size_t)(group->size + 1) * sizeof *members);
  if (!members) return ENOMEM;
  group->members = members;
  int fd = open_member(request, group->size > 0 ? members[0].fd : -1);
  if (fd < 0) return errno;
  members[group->size++] = (CounterMember){
      .fd = fd, .slot = request->slot, .times = request->times, .user_read = request->user_read};
  return 0;
}

int counter_set_add(CounterSet *set, int group, CounterRequest *request) {
  if (group < set->size) return group_add(&set->groups[group], request);
  CounterGroup *groups = realloc(set->groups, (size_t)(set->size + 1) * sizeof *groups);
  if (!groups) return ENOMEM;
  set->groups = groups;
  groups[set->size++] = (CounterGroup){0};
  int error = group_add(&groups[set->size - 1], request);
  if (error) counter_set_truncate(set, set->size - 1);
  return error;
}

static void group_unmap(CounterGroup *group) {
  for (int k = 0; k < group->size; k++) user_read_unmap(&group->members[k].page);
}

void counter_set_truncate(CounterSet *set, int keep) {
  while (set->size > keep) {
    CounterGroup *group = &set->groups[--set->size];
    if (set->mapper == self_pid()) group_unmap(group);
    while (group->size > 0) close(group->members[--group->size].fd);
    free(group->members);
  }
  if (set->size == 0) {
    free(set->groups);
    set->groups = NULL;
  }
}

int counter_set_enable(const CounterSet *set) {
  for (int i = 0; i < set->size; i++) {
    if (ioctl(set->groups[i].members[0].fd, PERF_EVENT_IOC_ENABLE, 0) != 0) return errno;
  }
  return 0;
}

/* In reverse, so that later groups see less of the switching. */
int counter_set_disable(const CounterSet *set) {
  for (int i = set->size - 1; i >= 0; i--) {
    if (ioctl(set->groups[i].members[0].fd, PERF_EVENT_IOC_DISABLE, 0) != 0) return errno;
  }
  return 0;
}

static int group_read(const CounterGroup *group, GroupRecord *record) {
  size_t size = (3 + (size_t)group->size) * sizeof(int64_t);
  ssize_t got = read(group->members[0].fd, record, size);
  /* While a child that inherited the group is exiting, its copy lacks members for a moment. */
  for (int tries = 0; got < 0 && errno == ECHILD && tries < 1000; tries++) {
    usleep(100);
    got = read(group->members[0].fd, record, size);
  }
  if (got < 0) return errno;
  return (size_t)got == size ? 0 : EIO;
}

/* False if a member is off the hardware just now. */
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

/* A hypervisor may offer the instruction and get it wrong. */
static bool group_user_read_agrees(const CounterGroup *group) {
  GroupRecord before;
  GroupRecord user;
  GroupRecord after;
  ioctl(group->members[0].fd, PERF_EVENT_IOC_ENABLE, 0);
  bool agrees = group_read(group, &before) == 0 && group_read_user(group, &user) &&
                group_read(group, &after) == 0;
  ioctl(group->members[0].fd, PERF_EVENT_IOC_DISABLE, 0);
  for (int k = 0; agrees && k < group->size; k++) {
    agrees = before.values[k] <= user.values[k] && user.values[k] <= after.values[k];
  }
  return agrees && before.enabled_ns <= user.enabled_ns && user.enabled_ns <= after.enabled_ns;
}

int counter_set_map(CounterSet *set) {
  int mapped = 0;
  set->mapper = self_pid();
  set->thread = pthread_self();
  for (int i = 0; i < set->size; i++) {
    CounterGroup *group = &set->groups[i];
    bool works = true;
    for (int k = 0; works && k < group->size; k++) {
      CounterMember *member = &group->members[k];
      if (member->user_read && !member->page) member->page = user_read_map(member->fd);
      works = member->page != NULL;
    }
    if (works && group_user_read_agrees(group)) {
      mapped++;
    } else {
      group_unmap(group);
    }
  }
  return mapped;
}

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

int counter_set_read(const CounterSet *set, Count *slots) {
  for (int i = 0; i < set->size; i++) {
    const CounterGroup *group = &set->groups[i];
    GroupRecord record;
    bool mapped = group->members[0].page && pthread_equal(set->thread, pthread_self());
    int error = mapped && group_read_user(group, &record) ? 0 : group_read(group, &record);
    if (error) return error;
    for (int k = 0; k < group->size; k++) {
      const CounterMember *member = &group->members[k];
      slots[member->slot] =
          count_plus(slots[member->slot], member_count(member->times, record.values[k], &record));
    }
  }
  return 0;
}
