#include "trace/tracer.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/self.h"
#include "trace/ticks.h"

/* Each lane on cache lines of its own, so that threads do not slow each other. */
#define LANE_ALIGNMENT 128

atomic_bool trace_active;
_Atomic uint64_t trace_generation = 1;
Seat trace_seats[1 << SEAT_BITS];

static _Thread_local TraceThread trace_thread;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t at_thread_exit;
static Tracer *_Atomic installed;
static _Atomic uint64_t last_serial;

static void lock(void) {
  pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  pthread_mutex_unlock(&mutex);
}

static void forget_installed(void *unused) {
  (void)unused;
  Seat *seat = seat_of(thread_pointer());
  if (seat->holder == thread_pointer()) seat->holder = NULL;
  Tracer *tracer = trace_thread.tracer;
  trace_thread = (TraceThread){.serial = trace_thread.serial};
  tracer_release(tracer);
}

/* The other threads are gone, and new ones may get their addresses. */
static void after_fork_in_child(void) {
  for (int i = 0; i < 1 << SEAT_BITS; i++) trace_seats[i].holder = NULL;
  unlock();
}

static void start(void) {
  ticks_start();
  pthread_key_create(&at_thread_exit, forget_installed);
  pthread_atfork(lock, unlock, after_fork_in_child); /* or a child could inherit the lock, held */
}

Tracer *tracer_new(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  Tracer *tracer = calloc(1, sizeof *tracer);
  if (tracer) tracer->references = 1;
  return tracer;
}

Tracer *tracer_retain(Tracer *tracer) {
  lock();
  tracer->references++;
  unlock();
  return tracer;
}

static void lane_free(Lane *lane) {
  ring_free(&lane->ring);
  counter_set_truncate(&lane->counters, 0);
  free(lane);
}

void tracer_release(Tracer *tracer) {
  if (!tracer) return;
  lock();
  bool last = --tracer->references == 0;
  unlock();
  if (!last) return;
  for (Lane *lane = tracer->lanes, *next; lane; lane = next) {
    next = lane->next;
    lane_free(lane);
  }
  free(tracer->options.strings);
  free(tracer);
}

/* Zones that are open now will not see their end. Each thread notes that before its next event. */
static void cut(Tracer *tracer) {
  if (!tracer || !tracer->enabled) return;
  tracer->stopped_at = ticks_now();
  tracer->epoch++;
}

static void unlock_after_change(void) {
  Tracer *tracer = installed;
  trace_active = tracer && tracer->enabled;
  trace_invalidate();
  unlock();
}

void tracer_enable(Tracer *tracer, bool on) {
  lock();
  if (!on) cut(tracer);
  tracer->enabled = on;
  unlock_after_change();
}

static Tracer *replace_installed(Tracer *tracer, const Tracer *only_if) {
  lock();
  Tracer *before = installed;
  if (only_if && before != only_if) {
    unlock();
    return NULL;
  }
  if (before != tracer) cut(before);
  if (tracer) tracer->references++;
  installed = tracer;
  unlock_after_change();
  forget_installed(NULL);
  return before;
}

Tracer *trace_install(Tracer *tracer) {
  return replace_installed(tracer, NULL);
}

void trace_uninstall_if(Tracer *tracer) {
  tracer_release(replace_installed(NULL, tracer));
}

Tracer *trace_installed(void) {
  lock();
  Tracer *tracer = installed;
  if (tracer) tracer->references++;
  unlock();
  return tracer;
}

void tracer_count_reader(Tracer *tracer, int change) {
  lock();
  tracer->readers += change;
  unlock();
}

static Lane *lane_new(Tracer *tracer) {
  size_t size = (sizeof(Lane) + LANE_ALIGNMENT - 1) / LANE_ALIGNMENT * LANE_ALIGNMENT;
  Lane *lane = aligned_alloc(LANE_ALIGNMENT, size);
  if (!lane) return NULL;
  memset(lane, 0, size);
  if (!ring_open(&lane->ring, tracer->options.capacity)) {
    lane_free(lane);
    return NULL;
  }
  lane->tracer = tracer;
  lane->next = tracer->lanes;
  tracer->lane_count++;
  return lane;
}

/* That of the ended thread that started first. Its events are given up. */
static Lane *lane_of_ended_thread(Tracer *tracer) {
  Lane *found = NULL;
  for (Lane *lane = tracer->readers ? NULL : tracer->lanes; lane; lane = lane->next) {
    bool earlier = !found || lane->thread < found->thread;
    if (earlier && syscall(SYS_tgkill, self_pid(), lane->tid, 0) != 0 && errno == ESRCH)
      found = lane;
  }
  if (!found) return NULL;
  tracer->lost += found->ring.events - found->cleared;
  found->cleared = found->ring.events;
  counter_set_truncate(&found->counters, 0);
  return found;
}

static Lane *lane_claim(Tracer *tracer, uint64_t thread) {
  lock();
  bool fresh = tracer->lane_count < TRACE_MAX_LANES;
  Lane *lane = fresh ? lane_new(tracer) : lane_of_ended_thread(tracer);
  if (lane) {
    lane->thread = thread;
    lane->tid = gettid();
    prctl(PR_GET_NAME, lane->name);
    lane->generation = 0;
    lane->epoch = UINT64_MAX;
    if (fresh) tracer->lanes = lane;
  }
  unlock();
  if (lane)
    lane->counters_opened =
        sample_open(&lane->counters, tracer->options.gauges, tracer->options.gauge_count);
  return lane;
}

static void lane_catch_up(Lane *lane) {
  uint64_t generation = trace_generation;
  if (lane->generation == generation) return;
  lane->generation = generation;
  lane->owner = NULL;
  uint64_t epoch = lane->tracer->epoch;
  if (lane->epoch == epoch) return;
  lane->epoch = epoch;
  lane->stamp = ++last_serial;
  lane->own_stack.depth = 0;
  lane->ring.publish_from = 0;
  ring_reserve(&lane->ring, 1);
  ring_add(&lane->ring, lane->tracer->stopped_at << TAG_BITS | TAG_CUT);
  ring_publish(&lane->ring, 0);
}

Lane *tracer_lane(Tracer *tracer, Lane *hint) {
  if (!trace_thread.serial) trace_thread.serial = ++last_serial;
  uint64_t thread = trace_thread.serial;
  Lane *lane = hint && hint->thread == thread ? hint : tracer->lanes;
  while (lane && lane->thread != thread) lane = lane->next;
  if (!lane) lane = lane_claim(tracer, thread);
  if (lane) lane_catch_up(lane);
  return lane;
}

bool lane_is_own(const Lane *lane) {
  return lane->thread == trace_thread.serial;
}

Lane *trace_lane(void) {
  TraceThread *thread = &trace_thread;
  uint64_t generation = trace_generation;
  if (thread->tracer != installed) {
    forget_installed(NULL);
    thread->tracer = trace_installed();
    pthread_setspecific(at_thread_exit, thread);
  }
  if (!thread->tracer || !thread->tracer->enabled) return NULL;
  Seat *seat = seat_of(thread_pointer());
  if (!seat->holder &&
      atomic_compare_exchange_strong(&seat->holder, &(void *){NULL}, thread_pointer()))
    seat->thread = thread;
  thread->lane = tracer_lane(thread->tracer, thread->lane);
  thread->generation = generation;
  return thread->lane;
}
