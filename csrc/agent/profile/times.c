/* Samples time: on the CPU with a ticker, and in the mode wall also off it, with a watcher. */
#include <errno.h>

#include "agent/profile/sampler.h"
#include "base/clock.h"

/* Adds the round so far to the totals. */
static void update_totals(Sampler *sampler) {
  const Times *times = &sampler->times;
  Sampling *sampling = &sampler->store->sampling;
  int64_t cpu_ns = ticker_thread_cpu_ns(times->ticker.thread) - times->cpu_origin_ns;
  sampling->wall_ns = clock_now_ns() - times->wall_origin_ns;
  if (cpu_ns > sampling->cpu_ns) sampling->cpu_ns = cpu_ns;
}

/* Is called in the signal handler. If the watcher has the store, this sample is skipped. The totals
 * come from the clocks, so no time goes missing. */
static void sample_cpu(void *user, int64_t weight_ns, const void *context) {
  Sampler *sampler = user;
  if (sampler->is_shared) update_totals(sampler);
  if (sampler->uses_hook) {
    hooked_request(sampler, weight_ns, NULL);
  } else if (!atomic_flag_test_and_set(&sampler->is_busy)) {
    Moment moment = {0};
    native_registers_of_context(context, &moment.registers);
    store_charge(sampler->store, sampler_read(sampler, &moment), weight_ns);
    atomic_flag_clear(&sampler->is_busy);
  }
}

/* Is called in the watcher's thread, from which no hook can be set. */
static bool read_wait(void *user, const Registers *registers) {
  Sampler *sampler = user;
  uint32_t unknown = store_sum_of_kind(SUM_UNKNOWN, true);
  sampler->times.wait_sum = unknown;
  if (!sampler->uses_hook && !atomic_flag_test_and_set(&sampler->is_busy)) {
    sampler->times.wait_sum = sampler_read(sampler, &(Moment){*registers, .is_waiting = true});
    atomic_flag_clear(&sampler->is_busy);
  }
  return sampler->times.wait_sum != unknown;
}

/* Only the watcher's thread changes the sums of waits, so this does not need `is_busy`. */
static void charge_wait(void *user, int64_t weight_ns) {
  Sampler *sampler = user;
  store_charge(sampler->store, sampler->times.wait_sum, weight_ns);
  if (sampler->is_shared) update_totals(sampler);
}

static const char HIDDEN_WAITS[] =
    "the mode wall cannot see waits in a process that has changed its user, as by setuid, or is "
    "not dumpable; make the profiler before that change, use the mode cpu, or run `luaperf "
    "profile --mode wall --pid N` as root. The kernel hides /proc/thread-self/syscall";

int times_open(Sampler *sampler, const char **what) {
  Ticker *ticker = &sampler->times.ticker;
  ticker->sample = sample_cpu;
  ticker->user = sampler;
  *what = "cannot make a timer on the thread's CPU clock";
  int error = ticker_open(ticker);
  sampler->store->sampling.uses_perf = ticker->uses_perf;
  sampler->store->sampling.tick_ns = ticker->tick_ns;
  if (error || sampler->mode != MODE_WALL) return error;

  Watcher *watcher = &sampler->times.watcher;
  watcher->read = read_wait;
  watcher->charge = charge_wait;
  watcher->user = sampler;
  watcher->period_ns = ticker->period_ns;
  error = watcher_open(watcher);
  *what = error == EACCES
              ? HIDDEN_WAITS
              : "cannot watch for waits, which takes a thread and /proc/thread-self/syscall";
  if (error) ticker_close(ticker);
  return error;
}

static void read_origins(Sampler *sampler) {
  Times *times = &sampler->times;
  const Sampling *sampling = &sampler->store->sampling;
  times->cpu_origin_ns = ticker_thread_cpu_ns(times->ticker.thread) - sampling->cpu_ns;
  times->wall_origin_ns = clock_now_ns() - sampling->wall_ns;
}

/* Here and in times_stop the clocks are read last, so they time as long a span as was sampled. A
 * shared sampler needs them at its first sample, and has one long round. */
void times_start(Sampler *sampler) {
  if (sampler->is_shared) read_origins(sampler);
  ticker_start(&sampler->times.ticker);
  if (sampler->mode == MODE_WALL) watcher_start(&sampler->times.watcher);
  if (!sampler->is_shared) read_origins(sampler);
}

void times_stop(Sampler *sampler) {
  watcher_stop(&sampler->times.watcher);
  ticker_stop(&sampler->times.ticker);
  update_totals(sampler);
}

void times_close(Sampler *sampler) {
  watcher_close(&sampler->times.watcher);
  ticker_close(&sampler->times.ticker);
}
