/* Has the kernel choose the samples, at intervals of each thread's CPU time, and give the
 * registers.
 *
 * Each thread has an event for each CPU, and the threads and children that it starts inherit those.
 * A CPU's events all write to its station, so the thread that a sample wakes is already there. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "stack/random.h"
#include "tool/attach/session.h"

#define RING_PAGES 16

/* A sample has a copy of this much of the C stack's inner end. */
#define COPIED_STACK_BYTES 256
#define COPIED_STACK_WORDS (COPIED_STACK_BYTES / sizeof(uintptr_t))

/* The search for threads that started during the attaching is repeated at most this often. */
#define MAX_PASSES 4

typedef struct {
  struct perf_event_header header;
  union {
    /* The record of a context switch has the first three fields too. */
    struct {
      uint32_t pid, tid;
      uint64_t time_ns;
      uint64_t abi; /* It is 0 if no registers follow. */
      uint64_t registers[NATIVE_PERF_REGISTERS];
      uint64_t stack_size; /* It is 0 if the next two do not follow. */
      uintptr_t stack[COPIED_STACK_WORDS];
      uint64_t copied_size;
    } sample;
    struct {
      uint32_t pid, parent_pid, tid, parent_tid;
    } fork;
  };
} Record;

static size_t ring_bytes(void) {
  return (RING_PAGES + 1) * (size_t)getpagesize();
}

/* Copies the record at a position, and returns the next position. It returns the same at the end.
 */
static uint64_t read_record(const Station *station, uint64_t position, Record *record) {
  struct perf_event_mmap_page *ring = station->ring;
  if (position == __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) return position;
  const char *data = (const char *)ring + ring->data_offset;
  record->header.size = sizeof record->header;
  for (size_t at = 0; at < sizeof *record && at < record->header.size; at += sizeof(uint64_t)) {
    memcpy((char *)record + at, data + (position + at) % ring->data_size, sizeof(uint64_t));
  }
  return position + record->header.size;
}

/* A sample whose record has just been taken out of a station's ring. */
typedef struct {
  const Station *station;
  const Record *record;
  Moment moment;
} Sample;

static bool is_in_kernel(const Record *record) {
  return (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

/* Returns whether the ring shows that the thread left its CPU at once, and has not had it since. It
 * need not be an attendant that took its place. A sample in the kernel may be followed by a wait.
 */
static bool has_stayed_out(const Sample *sample) {
  const struct perf_event_mmap_page *ring = sample->station->ring;
  const Record *taken = sample->record;
  bool may_wait = is_in_kernel(taken);
  bool is_out = false;
  Record record;
  uint64_t position = ring->data_tail;
  for (uint64_t next; (next = read_record(sample->station, position, &record)) != position;
       position = next) {
    if (record.header.type == PERF_RECORD_LOST) return false;
    if (record.header.type != PERF_RECORD_SWITCH || record.sample.tid != taken->sample.tid)
      continue;
    bool is_prompt = record.sample.time_ns - taken->sample.time_ns < SESSION_MAX_DELAY_NS;
    bool was_preempted = record.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    if (is_out || !is_prompt || !(was_preempted || may_wait)) return false;
    is_out = true;
  }
  bool may_have_dropped = position - ring->data_tail + sizeof record > ring->data_size;
  return is_out && !may_have_dropped;
}

/* A thread that leaves its CPU soon after a sample may have run on until then, as when its next
 * system call lets the scheduler in. Its C stack is then no longer the one of the registers. A
 * system call that was sampled may since have put its result there, but no address of code. */
static bool has_same_stack(const Sample *sample, Reader *reader) {
  const Record *record = sample->record;
  uintptr_t stack_pointer = registers_get(&sample->moment.registers, NATIVE_STACK_POINTER);
  if (!reader || !stack_pointer || record->sample.stack_size != COPIED_STACK_BYTES) return true;
  uintptr_t stack[COPIED_STACK_WORDS];
  size_t size =
      record->sample.copied_size < sizeof stack ? record->sample.copied_size : sizeof stack;
  if (!view_read(&reader->view, stack_pointer, stack, size)) return true;
  for (size_t i = 0; i < size / sizeof *stack; i++) {
    if (stack[i] == record->sample.stack[i]) continue;
    if (!is_in_kernel(record) || maps_known_module(&reader->maps, stack[i])) return false;
  }
  return true;
}

/* If the thread had run on another CPU, it would belong to that now. */
static bool is_proven(Thread *thread, const TaskStatus *status, void *data) {
  const Sample *sample = data;
  return status->cpu == sample->station->cpu && has_stayed_out(sample) &&
         has_same_stack(sample, thread->target->reader);
}

static void take_sample(const Station *station, const Record *record) {
  Session *session = station->session;
  pid_t pid = (pid_t)record->sample.pid;
  bool is_wanted = pid == session->root ? !session->spares_root : session->follows_children;
  if (!session->is_running || !is_wanted) return;
  bool may_be_other = session->only_commands && !session_knows(session, pid);
  if (may_be_other && !census_is_command(session, pid)) return;
  Sample sample = {.station = station, .record = record};
  Thread *thread =
      has_stayed_out(&sample) ? session_take_thread(session, pid, (pid_t)record->sample.tid) : NULL;
  int sum = -1;
  if (thread) {
    if (record->sample.abi == PERF_SAMPLE_REGS_ABI_64) {
      native_registers_of_perf(record->sample.registers, &sample.moment.registers);
    }
    sum = session_read(session, thread, &sample.moment, is_proven, &sample);
    session_give_back(session, thread);
  }
  session_charge(session, sum, session->period_ns);
}

static void drain(Station *station) {
  struct perf_event_mmap_page *ring = station->ring;
  if (atomic_flag_test_and_set(&station->is_being_read)) return;
  Record record;
  for (uint64_t next; (next = read_record(station, ring->data_tail, &record)) != ring->data_tail;) {
    __atomic_store_n(&ring->data_tail, next, __ATOMIC_RELEASE);
    if (record.header.type == PERF_RECORD_SAMPLE) take_sample(station, &record);
  }
  atomic_flag_clear(&station->is_being_read);
}

/* A thread that wakes does not take the CPU if the running one is near the end of its slice. That
 * would lose one sample in twenty-five, at a fixed time after the program's system calls. But the
 * running thread has had more than its share a moment later, so a second waking succeeds if that
 * thread has the shortest slice. The attendant that starts last is woken first. */
static void *attend(void *data) {
  Attendant *attendant = data;
  Station *station = attendant->station;
  session_move_to(station->cpu);
  session_hurry((int)(attendant - station->attendants) + 1);
  while (!station->session->is_closing) {
    struct epoll_event event;
    if (epoll_wait(attendant->epoll_fd, &event, 1, -1) > 0) drain(station);
  }
  return NULL;
}

static struct perf_event_attr attributes_of(uint64_t config) {
  return (struct perf_event_attr){
      .size = sizeof(struct perf_event_attr),
      .type = PERF_TYPE_SOFTWARE,
      .config = config,
      .exclude_hv = true,
      .use_clockid = true,
      .clockid = CLOCK_MONOTONIC,
  };
}

static int open_event(struct perf_event_attr *attributes, pid_t tid, int cpu) {
  return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* The ring belongs to an event of this process, which outlives the sampled threads. Returns 0 or an
 * errno. A CPU that is offline has no station. */
static int add_station(Session *session, int cpu) {
  struct perf_event_attr attributes = attributes_of(PERF_COUNT_SW_DUMMY);
  attributes.disabled = true;
  attributes.exclude_kernel = !session->sees_kernel;
  int fd = open_event(&attributes, 0, cpu);
  if (fd < 0) return errno == ENODEV ? 0 : errno;
  void *ring = mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  int error = ring == MAP_FAILED ? errno : 0;
  if (error) close(fd);
  if (!error)
    session->stations[session->station_count++] = (Station){session, cpu, fd, .ring = ring};
  return error;
}

/* Returns whether a thread was started by one that had events, and so has inherited them. */
static bool has_inherited(const Session *session, pid_t tid) {
  for (int i = 0; i < session->station_count; i++) {
    Record record;
    uint64_t position = 0;
    for (uint64_t next;
         (next = read_record(&session->stations[i], position, &record)) != position;) {
      if (record.header.type == PERF_RECORD_FORK && (pid_t)record.fork.tid == tid) return true;
      position = next;
    }
  }
  return false;
}

typedef struct {
  pid_t tid;
  int fd;
} Event;

size_t events_count(const Session *session) {
  return session->events.size / sizeof(Event);
}

static bool has_events(const Session *session, pid_t tid) {
  const Event *events = (const Event *)session->events.bytes;
  for (size_t i = 0; i < events_count(session); i++) {
    if (events[i].tid == tid) return true;
  }
  return has_inherited(session, tid);
}

/* A failure is left in the session's `events_error`. */
static void attach(Session *session, pid_t tid) {
  bool is_own = session->root == getpid();
  if (session->only_commands && tid != session->root) return;
  if (session->events_error || (is_own && tid != gettid()) || has_events(session, tid)) return;
  if (!session_has_descriptors(session, (size_t)session->station_count)) {
    session->events_error = EMFILE;
    return;
  }
  struct perf_event_attr attributes = attributes_of(PERF_COUNT_SW_TASK_CLOCK);
  attributes.sample_period = (uint64_t)session->period_ns;
  attributes.sample_type =
      PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_stack_user = COPIED_STACK_BYTES;
  attributes.sample_regs_user = native_perf_mask();
  attributes.wakeup_events = 1;
  attributes.exclude_kernel = !session->sees_kernel;
  attributes.inherit = true;
  attributes.task = true;
  attributes.context_switch = true;
  attributes.sample_id_all = true;
  /* This process is not sampled, and the command that it starts is from its first instruction. */
  attributes.disabled = is_own;
  attributes.enable_on_exec = is_own;
  for (int i = 0; i < session->station_count; i++) {
    Event event = {tid, open_event(&attributes, tid, session->stations[i].cpu)};
    bool has_gone = event.fd < 0 && errno == ESRCH;
    if (has_gone) return;
    if (event.fd < 0 || ioctl(event.fd, PERF_EVENT_IOC_SET_OUTPUT, session->stations[i].fd) != 0) {
      session->events_error = errno;
    }
    buffer_add(&session->events, &event, sizeof event);
    if (session->events.failed) session->events_error = ENOMEM;
    if (session->events.failed) io_close(&event.fd);
    if (session->events_error) return;
  }
}

static int open_stations(Session *session) {
  long cpus = sysconf(_SC_NPROCESSORS_CONF);
  session->stations = calloc((size_t)cpus, sizeof *session->stations);
  if (!session->stations) return ENOMEM;
  session->sees_kernel = true;
  for (int cpu = 0; cpu < cpus; cpu++) {
    int error = add_station(session, cpu);
    if (error == EACCES && session->station_count == 0) {
      session->sees_kernel = false;
      error = add_station(session, cpu);
    }
    if (error) return error;
  }
  return 0;
}

/* An inherited event cannot change its period. One that is a little off a round number cannot keep
 * step with a loop of the program for long. */
static int64_t odd_period(int64_t period_ns) {
  uint64_t random = (uint64_t)clock_now_ns();
  return period_ns + period_ns / 100 + random_below(&random, period_ns / 50 + 1);
}

int events_open(Session *session) {
  session->period_ns = odd_period(session->period_ns);
  int error = open_stations(session);
  for (int pass = 0; !error && pass < MAX_PASSES; pass++) {
    size_t before = session->events.size;
    census_take(session, attach);
    error = session->events_error;
    if (session->events.size == before) break;
  }
  return error;
}

static int start_attendant(Station *station, Attendant *attendant) {
  struct epoll_event readable = {.events = EPOLLIN};
  int fd = epoll_create1(EPOLL_CLOEXEC);
  *attendant = (Attendant){station, fd, 0};
  bool is_ready = fd >= 0 && epoll_ctl(fd, EPOLL_CTL_ADD, station->fd, &readable) == 0 &&
                  epoll_ctl(fd, EPOLL_CTL_ADD, station->session->closing_fd, &readable) == 0;
  int error = is_ready ? session_start_thread(&attendant->thread, attend, attendant) : errno;
  if (error) io_close(&fd);
  station->attendant_count += !error;
  return error;
}

int events_start(Session *session) {
  int error = 0;
  for (int i = 0; !error && i < session->station_count * STATION_ATTENDANTS; i++) {
    Station *station = &session->stations[i / STATION_ATTENDANTS];
    error = start_attendant(station, &station->attendants[i % STATION_ATTENDANTS]);
  }
  return error;
}

void events_close(Session *session) {
  Event *events = (Event *)session->events.bytes;
  for (size_t i = 0; i < events_count(session); i++) io_close(&events[i].fd);
  buffer_free(&session->events);
  for (int i = 0; i < session->station_count; i++) {
    Station *station = &session->stations[i];
    for (int place = 0; place < station->attendant_count; place++) {
      pthread_join(station->attendants[place].thread, NULL);
      close(station->attendants[place].epoll_fd);
    }
    munmap(station->ring, ring_bytes());
    close(station->fd);
  }
  free(session->stations);
  session->stations = NULL;
  session->station_count = 0;
}
