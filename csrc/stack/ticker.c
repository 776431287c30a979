/* Drives the perf event and the timer, and handles their signal. */
#include "stack/ticker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/self.h"
#include "stack/carrier.h"
#include "stack/random.h"

#define MAX_TICKERS 256

/* A perf event pauses when this many of its signals have not been handled. They queue up while a
 * runtime blocks the signal with a system call of its own. If the user's queue were full, the
 * kernel would send SIGIO instead, which ends the process. */
#define MAX_QUEUED_SIGNALS 2

/* A lower RLIMIT_SIGPENDING could be reached even so, and perf is then not used. */
#define MIN_QUEUE_LIMIT 256

/* A stopped ticker is disarmed after this many signals. */
#define MAX_IDLE_SIGNALS 20

/* The period is redrawn this often, so that it cannot keep step with a loop in the program. Doing
 * so for each sample would add much to its cost. */
#define SAMPLES_PER_PERIOD 8

/* With a shorter period, the interrupts of a virtual machine can leave no time for the thread. */
#define MIN_PERIOD_NS 50000

/* This is shorter than any tick, so the timer fires at each. */
#define TIMER_INTERVAL_NS 100000

/* The kernel's three CPU clocks of a thread. The first two advance by whole ticks. */
typedef enum { CPU_USER_AND_SYSTEM, CPU_USER, CPU_EXACT } CpuClock;

/* The handler finds tickers here. A slot outlives its ticker, so a late signal finds it empty. */
typedef struct TickerSlot {
  _Atomic(Ticker *) ticker;
  _Atomic pid_t thread; /* 0 in a free slot. */
  _Atomic int perf_fd;
  _Atomic int permits;  /* How many signals the perf event may send, with those that are queued. */
  _Atomic bool has_gap; /* Whether signals were dropped since the last that was handled. */
  _Atomic int handlers; /* How many signal handlers are using the ticker. */
} TickerSlot;

static TickerSlot slots[MAX_TICKERS];

static pthread_key_t at_thread_exit;
static int key_error; /* The errno from making that key, or 0. */

/* The C library has a name only for the exact clock. This is the kernel's encoding of all three. */
static clockid_t cpu_clock(pid_t thread, CpuClock kind) {
  const unsigned per_thread = 4;
  return (clockid_t)(~(unsigned)thread << 3 | per_thread | kind);
}

static int64_t read_cpu_ns(pid_t thread, CpuClock kind) {
  struct timespec time = {0};
  clock_gettime(cpu_clock(thread, kind), &time);
  return (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

int64_t ticker_thread_cpu_ns(pid_t thread) {
  return read_cpu_ns(thread, CPU_EXACT);
}

static void read_ticks(Ticker *ticker) {
  ticker->user_ns = read_cpu_ns(ticker->thread, CPU_USER);
  ticker->system_ns = read_cpu_ns(ticker->thread, CPU_USER_AND_SYSTEM) - ticker->user_ns;
}

/* Returns the descriptor of a disabled event for the calling thread, or -1. An event that included
 * the kernel could signal in the middle of a system call, and so cut a wait short. */
static int open_event(int64_t period_ns) {
  struct perf_event_attr attr = {
      .size = sizeof attr,
      .type = PERF_TYPE_SOFTWARE,
      .config = PERF_COUNT_SW_CPU_CLOCK,
      .sample_period = (uint64_t)period_ns,
      .disabled = true,
      .exclude_kernel = true,
      .exclude_hv = true,
  };
  /* While a forked child has the descriptor, closing it on exec does not end the event, which would
   * then signal the new program. Linux 5.13 added this flag, and earlier kernels refuse it. */
#ifdef PERF_ATTR_SIZE_VER7
  attr.remove_on_exec = true;
#else
  return -1;
#endif
  struct rlimit queue;
  if (getrlimit(RLIMIT_SIGPENDING, &queue) != 0 || queue.rlim_cur < MIN_QUEUE_LIMIT) return -1;
  return io_move_up((int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

/* Opens an event that signals the ticker's thread, which must be the caller, or clears
 * `uses_perf`. */
static void open_perf(Ticker *ticker) {
  int fd = open_event(ticker->period_ns);
  struct f_owner_ex owner = {.type = F_OWNER_TID, .pid = ticker->thread};
  ticker->uses_perf = fd >= 0 && ioctl(fd, PERF_EVENT_IOC_ID, &ticker->perf_id) == 0 &&
                      fcntl(fd, F_SETOWN_EX, &owner) == 0 &&
                      fcntl(fd, F_SETSIG, CARRIER_SIGNAL) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0;
  if (!ticker->uses_perf) io_close(&fd);
  ticker->perf_fd = fd;
  ticker->slot->perf_fd = fd;
  ticker->slot->permits = 0;
}

/* A daemon closes all descriptors, and may then get the same number for a file of its own. */
static bool has_perf(const Ticker *ticker) {
  uint64_t id;
  if (!ticker->uses_perf || ioctl(ticker->perf_fd, PERF_EVENT_IOC_ID, &id) != 0) return false;
  return id == ticker->perf_id;
}

static void set_period(const Ticker *ticker, int64_t period_ns) {
  uint64_t period = (uint64_t)period_ns;
  ioctl(ticker->perf_fd, PERF_EVENT_IOC_PERIOD, &period);
}

/* Enables the event, and replaces the permits that it has used. */
static void renew_permits(const Ticker *ticker) {
  int left = atomic_exchange(&ticker->slot->permits, MAX_QUEUED_SIGNALS);
  int used = left > 0 ? MAX_QUEUED_SIGNALS - left : MAX_QUEUED_SIGNALS;
  ioctl(ticker->perf_fd, PERF_EVENT_IOC_REFRESH, used);
}

static void set_timer(const Ticker *ticker, int64_t interval_ns) {
  struct timespec interval = clock_timespec(interval_ns);
  struct itimerspec setting = {.it_value = interval, .it_interval = interval};
  timer_settime(ticker->timer, 0, &setting, NULL);
}

/* The first sample falls anywhere in the first period, so a short round has its fair chance. No
 * sample can come before MIN_PERIOD_NS, so that time is spent here. */
static void arm_perf(Ticker *ticker) {
  ticker->next_weight_ns = ticker->period_ns;
  ticker->samples_until_change = 1;
  set_period(ticker, MIN_PERIOD_NS + random_below(&ticker->random, ticker->period_ns));
  renew_permits(ticker);
  int64_t ready_ns = clock_now_ns() + MIN_PERIOD_NS;
  while (clock_now_ns() < ready_ns) continue;
}

static void arm(Ticker *ticker) {
  ticker->is_armed = true;
  read_ticks(ticker);
  set_timer(ticker, TIMER_INTERVAL_NS);
  if (has_perf(ticker)) arm_perf(ticker);
}

static void disarm(Ticker *ticker) {
  if (has_perf(ticker)) ioctl(ticker->perf_fd, PERF_EVENT_IOC_DISABLE, 0);
  set_timer(ticker, 0);
  ticker->is_armed = false;
}

/* Returns the time that a signal of the perf event stands for. */
static int64_t weigh_perf_signal(Ticker *ticker) {
  int64_t weight_ns = ticker->next_weight_ns;
  ticker->samples_until_change--;
  if (ticker->samples_until_change <= 0) {
    int64_t spread_ns = ticker->period_ns / 4;
    int64_t shortest_ns = ticker->period_ns - spread_ns / 2;
    ticker->next_weight_ns = shortest_ns + random_below(&ticker->random, spread_ns);
    ticker->samples_until_change = SAMPLES_PER_PERIOD;
    set_period(ticker, ticker->next_weight_ns);
  }
  renew_permits(ticker);
  return weight_ns;
}

/* Returns the time that a signal of the timer stands for, which is what perf has not sampled. */
static int64_t weigh_timer_signal(Ticker *ticker) {
  int64_t user_before_ns = ticker->user_ns;
  int64_t system_before_ns = ticker->system_ns;
  read_ticks(ticker);
  int64_t user_ns = ticker->user_ns - user_before_ns;
  int64_t system_ns = ticker->system_ns - system_before_ns;
  /* Several ticks in user space with no signal mean that this code had the signal blocked. */
  bool was_held_back = user_ns > 2 * ticker->tick_ns;
  if (was_held_back || !ticker->uses_perf) return user_ns + system_ns;
  if (has_perf(ticker)) return system_ns;
  open_perf(ticker);
  if (ticker->uses_perf) arm_perf(ticker);
  return user_ns + system_ns;
}

/* Goes on after signals were dropped. No sample stands for that time, and the permits that those
 * signals used were not counted. */
static void skip_gap(Ticker *ticker) {
  read_ticks(ticker);
  ticker->slot->permits = 0;
  if (has_perf(ticker)) renew_permits(ticker);
}

/* Takes a sample, unless the program has not yet had as much time as the last one took. Samples
 * that take longer than a period would otherwise leave it none. The next one stands for this too.
 */
static void sample_unless_resting(Ticker *ticker, int64_t weight_ns, const void *context) {
  int64_t start_ns = clock_now_ns();
  ticker->owed_ns += weight_ns;
  bool was_slow = ticker->cost_ns > ticker->period_ns / 2;
  bool is_soon = start_ns - ticker->sampled_ns < ticker->cost_ns;
  /* A signal that was held back stands for a long time, which belongs to the code that runs now. */
  bool is_light = weight_ns < 4 * ticker->cost_ns;
  if (was_slow && is_soon && is_light) return;
  ticker->sample(ticker->user, ticker->owed_ns, context);
  ticker->owed_ns = 0;
  ticker->sampled_ns = clock_now_ns();
  ticker->cost_ns = ticker->sampled_ns - start_ns;
}

static void take_signal(Ticker *ticker, const siginfo_t *info, const void *context) {
  if (atomic_exchange(&ticker->slot->has_gap, false)) skip_gap(ticker);
  bool is_timer = info->si_code == SI_TIMER;
  int64_t weight_ns = is_timer ? weigh_timer_signal(ticker) : weigh_perf_signal(ticker);
  if (ticker->is_running) {
    if (weight_ns > 0) sample_unless_resting(ticker, weight_ns, context);
  } else if (++ticker->idle_signals >= MAX_IDLE_SIGNALS) {
    disarm(ticker);
  }
}

/* Returns the slot whose timer or perf event sent a signal, or NULL if there is none. The signal
 * that uses an event's last permit has the code POLL_HUP. */
static TickerSlot *sender_of(const siginfo_t *info) {
  bool is_perf = info->si_code == POLL_IN || info->si_code == POLL_HUP;
  if (info->si_code != SI_TIMER && !is_perf) return NULL;
  for (TickerSlot *slot = slots; slot < slots + MAX_TICKERS; slot++) {
    if (info->si_code == SI_TIMER) {
      if (info->si_value.sival_ptr == slot) return slot;
    } else if (slot->thread && slot->perf_fd == info->si_fd) {
      return slot;
    }
  }
  return NULL;
}

static void handle_signal(int signal, siginfo_t *info, void *context) {
  (void)signal;
  TickerSlot *slot = sender_of(info);
  if (!slot) {
    carrier_forward(info, context);
    return;
  }
  int saved_errno = errno;
  if (info->si_code != SI_TIMER) slot->permits--;
  slot->handlers++;
  Ticker *ticker = slot->ticker;
  if (ticker && ticker->is_armed) take_signal(ticker, info, context);
  slot->handlers--;
  errno = saved_errno;
}

static int open_timer(Ticker *ticker, TickerSlot *slot) {
  clockid_t clock = cpu_clock(ticker->thread, CPU_USER_AND_SYSTEM);
  struct timespec tick;
  if (clock_getres(clock, &tick) != 0) return errno;
  ticker->tick_ns = tick.tv_nsec;
  struct sigevent event = clock_thread_signal(CARRIER_SIGNAL, ticker->thread);
  event.sigev_value.sival_ptr = slot;
  return timer_create(clock, &event, &ticker->timer) == 0 ? 0 : errno;
}

static TickerSlot *claim_slot(pid_t thread) {
  for (TickerSlot *slot = slots; slot < slots + MAX_TICKERS; slot++) {
    pid_t none = 0;
    if (atomic_compare_exchange_strong(&slot->thread, &none, thread)) return slot;
  }
  return NULL;
}

/* Returns 0 or an errno. While the C library's handler had the signal, it dropped every ticker's.
 */
static int install_handler(void) {
  if (carrier_is_displaced()) {
    for (TickerSlot *slot = slots; slot < slots + MAX_TICKERS; slot++) slot->has_gap = true;
  }
  return carrier_install(handle_signal);
}

/* Makes the signal handler ignore the tickers of the calling thread, which is exiting. In a host
 * built with AddressSanitizer, a sample that faults from now on can deadlock in the allocator. */
static void end_thread(void *unused) {
  (void)unused;
  pid_t thread = gettid();
  for (TickerSlot *slot = slots; slot < slots + MAX_TICKERS; slot++) {
    /* Another thread may close the ticker meanwhile, and put its own in the slot. */
    Ticker *ticker = slot->ticker;
    if (slot->thread == thread) atomic_compare_exchange_strong(&slot->ticker, &ticker, NULL);
  }
}

static void make_key(void) {
  key_error = pthread_key_create(&at_thread_exit, end_thread);
}

/* Has end_thread called when the calling thread ends. Returns 0 or an errno. */
static int watch_thread_exit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_key);
  return key_error ? key_error : pthread_setspecific(at_thread_exit, slots);
}

int ticker_open(Ticker *ticker) {
  int error = install_handler();
  if (!error) error = watch_thread_exit();
  if (error) return error;
  ticker->process = self_pid();
  ticker->thread = gettid();
  TickerSlot *slot = claim_slot(ticker->thread);
  if (!slot) return EBUSY;
  slot->perf_fd = -1;
  slot->has_gap = false;
  error = open_timer(ticker, slot);
  if (error) {
    slot->thread = 0;
    return error;
  }
  ticker->slot = slot;
  open_perf(ticker);
  ticker->random = (uint64_t)clock_now_ns();
  ticker->is_running = false;
  ticker->is_armed = false;
  slot->ticker = ticker;
  return 0;
}

void ticker_start(Ticker *ticker) {
  /* From here on, no signal disarms the ticker before it runs. */
  ticker->idle_signals = 0;
  if (carrier_is_displaced()) install_handler();
  if (!ticker->is_armed) arm(ticker);
  ticker->is_running = true;
}

void ticker_stop(Ticker *ticker) {
  ticker->is_running = false;
}

void ticker_close(Ticker *ticker) {
  TickerSlot *slot = ticker->slot;
  if (!slot) return;
  ticker_stop(ticker);
  slot->ticker = NULL;
  /* A forked child has no timer, and its descriptor controls the parent's event. */
  if (ticker->process == self_pid()) {
    while (slot->handlers > 0) sched_yield();
    disarm(ticker);
    timer_delete(ticker->timer);
  }
  slot->perf_fd = -1;
  slot->thread = 0;
  if (has_perf(ticker)) close(ticker->perf_fd);
  ticker->slot = NULL;
}
