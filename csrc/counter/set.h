/* Opens, starts, stops and reads the kernel's counters. `man perf_event_open` describes them.
 *
 * A group is counters, its members, that start, stop and are read together. A set is some
 * groups. A slot holds one event's count. Each member adds into one slot, so an event may span
 * several threads, CPUs or PMUs.
 *
 * The functions that return an int return 0 or an errno, except for counter_set_map. */
#ifndef LUAPERF_COUNTER_SET_H
#define LUAPERF_COUNTER_SET_H

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "counter/count.h"

/* Says which times a member adds to its slot. A counter's enabled time is how long it should have
 * counted, and its running time how long it did. Their ratio scales the count (see count.h).
 *
 * The choice is needed because the kernel's enabled time includes time on CPUs where
 * the member could not have counted, and scaling by that would invent counts. */
typedef enum {
  TIMES_BOTH,      /* The member adds its enabled time and its running time. */
  TIMES_RUNNING,   /* It adds its running time. Another member supplies the enabled time. */
  TIMES_NONE,      /* It adds neither, because it never shares hardware and needs no scaling. */
  TIMES_REFERENCE, /* It adds no value, and its running time becomes the slot's enabled time. */
} CounterTimes;

typedef struct {
  int fd;
  uint64_t
      id; /* The kernel's, which tells the counter from a later file with the same descriptor. */
  int slot;
  CounterTimes times;
  bool user_read;                    /* Whether reading in user space was asked for. */
  struct perf_event_mmap_page *page; /* NULL unless the whole group can be read in user space. */
} CounterMember;

typedef struct {
  CounterMember *members; /* The first member is the leader, whose descriptor controls the group. */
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
  pid_t pid; /* The thread to count: 0 is the calling one, and -1 is all on `cpu`. */
  int cpu;   /* The CPU on which to count, or -1 for any. */
  int slot;  /* The slot to add into, counted from 0. */
  CounterTimes times;
  /* Asks for reads without a system call (see user_read.h). Set this only for a hardware event of
   * the calling thread. */
  bool user_read;
} CounterRequest;

/* attr.inherit makes a counter also count new threads and child processes. This limits it to new
 * threads. A kernel before 5.13 then refuses the request with EINVAL. */
void counter_request_threads_only(CounterRequest *request);

/* Opens a counter as a member of `group`. If that equals set->size, the counter leads a new group,
 * which is stopped. */
int counter_set_add(CounterSet *set, int group, CounterRequest *request);

/* Closes all groups but the first `keep`. */
void counter_set_truncate(CounterSet *set, int keep);

/* Maps the members' kernel pages, so that groups can be read without a system call. It keeps the
 * pages of a group only if a trial read agrees with read(2). The trial adds to the totals. Returns
 * how many groups it works for. */
int counter_set_map(CounterSet *set);

/* Returns whether every group still has its descriptor. A daemon closes all descriptors, and may
 * then get the same numbers for files of its own. */
bool counter_set_is_intact(const CounterSet *set);

/* These start and stop every group. */
int counter_set_enable(const CounterSet *set);
int counter_set_disable(const CounterSet *set);

/* Adds every member's total since it was opened into `slots`. */
int counter_set_read(const CounterSet *set, Count *slots);

#endif
