/* Opens groups of perf_event counters that are started, stopped and read together. Each member of a
 * group adds into a slot, so one event may span several threads, CPUs or PMUs. */
#ifndef LUAPERF_COUNTER_SET_H
#define LUAPERF_COUNTER_SET_H

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "counter/count.h"

/* Says which times a member adds to its slot. The kernel's enabled time includes time on CPUs where
 * the member could not have counted, and scaling by that would invent counts. */
typedef enum {
  TIMES_BOTH,      /* The member adds its enabled time and its running time. */
  TIMES_RUNNING,   /* It adds its running time. Another member supplies the enabled time. */
  TIMES_NONE,      /* It adds neither, because it never shares hardware and needs no scaling. */
  TIMES_REFERENCE, /* It adds no value, and its running time becomes the slot's enabled time. */
} CounterTimes;

typedef struct {
  int fd;
  int slot;
  CounterTimes times;
  bool user_read;                    /* Whether reading in user space was asked for. */
  struct perf_event_mmap_page *page; /* NULL unless the whole group can be read in user space. */
} CounterMember;

typedef struct {
  CounterMember *members; /* The first member is the group's leader. */
  int size;
} CounterGroup;

/* All zeroes is an empty set. */
typedef struct {
  CounterGroup *groups;
  int size;
  pid_t mapper;             /* The process that mapped the pages. A fork does not inherit them. */
  pthread_t mapping_thread; /* The pages give right counts only on the thread that is counted. */
} CounterSet;

typedef struct {
  struct perf_event_attr attr; /* counter_set_add fills in size, read_format and disabled. */
  pid_t pid;
  int cpu;
  int slot;
  CounterTimes times;
  bool user_read; /* Set this only for a hardware event of the calling thread. */
} CounterRequest;

/* Limits `inherit` to new threads. A kernel before 5.13 then refuses the request with EINVAL. */
void counter_request_threads_only(CounterRequest *request);

/* Opens a counter as a member of `group`. If that equals set->size, the counter leads a new group,
 * which is stopped. */
int counter_set_add(CounterSet *set, int group, CounterRequest *request);

/* Closes all groups but the first `keep`. */
void counter_set_truncate(CounterSet *set, int keep);

/* Lets groups be read without a system call, where the kernel offers that and the result agrees
 * with read(2). The trial adds to their totals. Returns how many groups it works for. */
int counter_set_map(CounterSet *set);

/* These start and stop every group. */
int counter_set_enable(const CounterSet *set);
int counter_set_disable(const CounterSet *set);

/* Adds every member's total since it was opened into `slots`. */
int counter_set_read(const CounterSet *set, Count *slots);

#endif
