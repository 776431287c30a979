/* Makes, switches and installs tracers, and finds the calling thread's lane in one. */
#include "trace/tracer.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "trace/lane.h"

atomic_bool trace_active;
_Atomic uint64_t trace_generation = 1;
ThreadSlot trace_first_slot;
ThreadSlot trace_thread_slots[1 << THREAD_SLOT_BITS];

static _Thread_local ThreadCache thread_cache;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t at_thread_exit;
static int set_up_error; /* The errno from set_up_process, or 0. */
static Tracer *_Atomic installed;
static Tracer *all_tracers;
static _Atomic uint64_t last_serial;

static void lock(void) {
  pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  pthread_mutex_unlock(&mutex);
}

/* Frees the calling thread's slot and releases its tracer. This also runs when a thread ends. */
static void clear_thread_cache(void *unused) {
  (void)unused;
  ThreadSlot *slot = thread_slot_of(thread_pointer());
  if (slot->holder == thread_pointer()) slot->holder = NULL;
  Tracer *tracer = thread_cache.tracer;
  thread_cache = (ThreadCache){.serial = thread_cache.serial};
  tracer_release(tracer);
}

void tracer_share(Tracer *tracer) {
  tracer->is_shared = true;
  tracer->lanes = NULL;
  tracer->lane_count = 0;
  TracerStatus *status = arena_take(sizeof *status);
  tracer->status = status ? status : &tracer->own_status;
  tracer->status->ticks = tick_source;
  strncpy(tracer->status->program, program_invocation_short_name, sizeof status->program - 1);
  if (status) arena_list(PART_TRACER, status, sizeof *status);
}

static void after_fork_in_child(void) {
  /* Every slot is freed, because the other threads are gone and new ones may get their addresses.
   */
  trace_first_slot.holder = NULL;
  for (int i = 0; i < 1 << THREAD_SLOT_BITS; i++) trace_thread_slots[i].holder = NULL;
  for (Tracer *tracer = all_tracers; tracer; tracer = tracer->next) {
    if (tracer->is_shared) tracer_share(tracer);
    for (Lane *lane = tracer->lanes; lane; lane = lane->next) {
      if (lane_is_own(lane)) lane->tid = gettid();
    }
  }
  trace_invalidate();
  unlock();
}

static void set_up_process(void) {
  ticks_start();
  set_up_error = pthread_key_create(&at_thread_exit, clear_thread_cache);
  if (set_up_error) return;
  /* Without this, a child could inherit the lock while another thread holds it. */
  set_up_error = pthread_atfork(lock, unlock, after_fork_in_child);
}

int tracer_new(Tracer **made) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, set_up_process);
  if (set_up_error) return set_up_error;
  Tracer *tracer = calloc(1, sizeof *tracer);
  if (!tracer) return ENOMEM;
  tracer->references = 1;
  tracer->status = &tracer->own_status;
  lock();
  tracer->next = all_tracers;
  all_tracers = tracer;
  unlock();
  *made = tracer;
  return 0;
}

/* The caller must hold the global lock. */
static void remove_from_list(const Tracer *tracer) {
  Tracer **link = &all_tracers;
  while (*link != tracer) link = &(*link)->next;
  *link = tracer->next;
}

Tracer *tracer_retain(Tracer *tracer) {
  lock();
  tracer->references++;
  unlock();
  return tracer;
}

void tracer_release(Tracer *tracer) {
  if (!tracer) return;
  lock();
  tracer->references--;
  bool was_last = tracer->references == 0;
  if (was_last) remove_from_list(tracer);
  unlock();
  if (!was_last) return;
  Lane *lane = tracer->lanes;
  while (lane) {
    Lane *next = lane->next;
    lane_free(lane);
    lane = next;
  }
  free(tracer->options.strings);
  free(tracer);
}

/* Notes that a tracer stops getting events, so that its open zones will not get their ends. Each
 * thread records that before its next event, in lane_catch_up. */
static void note_stop(Tracer *tracer) {
  if (!tracer || !tracer->enabled) return;
  tracer->stopped_at = ticks_now();
  tracer->epoch++;
}

/* Updates trace_active, makes every thread look its lane up again, and releases the global lock. */
static void unlock_after_change(void) {
  Tracer *tracer = installed;
  trace_active = tracer && tracer->enabled;
  trace_invalidate();
  unlock();
}

void tracer_enable(Tracer *tracer, bool on) {
  lock();
  if (!on) note_stop(tracer);
  tracer->enabled = on;
  tracer->status->disabled_at = on ? 0 : tracer->stopped_at;
  unlock_after_change();
}

/* Installs a tracer, and returns the previous one. If `only_if` is given and is not installed, it
 * changes nothing and returns NULL. */
static Tracer *replace_installed(Tracer *tracer, const Tracer *only_if) {
  lock();
  Tracer *before = installed;
  if (only_if && before != only_if) {
    unlock();
    return NULL;
  }
  if (before != tracer) note_stop(before);
  if (tracer) tracer->references++;
  installed = tracer;
  unlock_after_change();
  clear_thread_cache(NULL);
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

/* Gives the calling thread a lane, and opens its gauges. Returns NULL if there is no lane for
 * it. */
static Lane *add_thread(Tracer *tracer, uint64_t thread) {
  lock();
  Lane *lane = lane_claim(tracer, thread);
  unlock();
  if (!lane) return NULL;
  const TracerOptions *options = &tracer->options;
  lane->counters_opened = sample_open(&lane->counters, options->gauges, options->gauge_count);
  return lane;
}

Lane *tracer_lane(Tracer *tracer, Lane *hint) {
  if (!thread_cache.serial) thread_cache.serial = ++last_serial;
  uint64_t thread = thread_cache.serial;
  /* After a fork, the hint for a shared tracer is a lane of the parent. */
  bool hint_is_right = hint && !tracer->is_shared && hint->thread == thread;
  Lane *lane = hint_is_right ? hint : tracer->lanes;
  while (lane && lane->thread != thread) lane = lane->next;
  if (!lane) lane = add_thread(tracer, thread);
  if (lane) lane_catch_up(lane);
  return lane;
}

bool lane_is_own(const Lane *lane) {
  return lane->thread == thread_cache.serial;
}

/* Returns false if a thread has the slot already. */
static bool try_to_claim(ThreadSlot *slot, const ThreadCache *cache) {
  if (slot->holder) return false;
  void *nobody = NULL;
  bool claimed = atomic_compare_exchange_strong(&slot->holder, &nobody, thread_pointer());
  if (claimed) slot->cache = cache;
  return claimed;
}

/* Lets trace_cached_lane find this thread's cache, unless other threads have both of its slots. */
static void claim_thread_slot(const ThreadCache *cache) {
  ThreadSlot *slot = thread_slot_of(thread_pointer());
  if (slot->holder == thread_pointer()) return;
  if (!try_to_claim(&trace_first_slot, cache)) try_to_claim(slot, cache);
}

Lane *trace_lane(void) {
  ThreadCache *cache = &thread_cache;
  /* This is read first, so that a change during the look-up leaves the cache invalid. */
  uint64_t generation = trace_generation;
  if (cache->tracer != installed) {
    clear_thread_cache(NULL);
    cache->tracer = trace_installed();
    pthread_setspecific(at_thread_exit, cache);
  }
  if (!cache->tracer || !cache->tracer->enabled) return NULL;
  claim_thread_slot(cache);
  cache->lane = tracer_lane(cache->tracer, cache->lane);
  cache->generation = generation;
  return cache->lane;
}
