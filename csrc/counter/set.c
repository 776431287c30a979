#include "counter/set.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What read(2) gives for the read_format below. */
typedef struct {
  int64_t size;
  int64_t enabled_ns;
  int64_t running_ns;
  int64_t values[COUNT_MAX_EVENTS];
} GroupRecord;

static int open_member(CounterRequest *request, int leader) {
  struct perf_event_attr *attr = &request->attr;
  attr->size = sizeof *attr;
  attr->read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  /* Only the leader is ever switched. PERF_IOC_FLAG_GROUP silently leaves members from another
   * PMU too low, from the second enable on. */
  attr->disabled = leader < 0;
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
  members[group->size++] = (CounterMember){.fd = fd, .slot = request->slot};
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

void counter_set_truncate(CounterSet *set, int keep) {
  while (set->size > keep) {
    CounterGroup *group = &set->groups[--set->size];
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
  if (got < 0) return errno;
  return (size_t)got == size ? 0 : EIO;
}

int counter_set_read(const CounterSet *set, Count *slots) {
  for (int i = 0; i < set->size; i++) {
    const CounterGroup *group = &set->groups[i];
    GroupRecord record;
    int error = group_read(group, &record);
    if (error) return error;
    for (int k = 0; k < group->size; k++) {
      Count *slot = &slots[group->members[k].slot];
      *slot = count_plus(*slot, (Count){record.values[k], record.enabled_ns, record.running_ns});
    }
  }
  return 0;
}
