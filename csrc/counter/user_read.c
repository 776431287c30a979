/* Reads a counter by the protocol that linux/perf_event.h describes for perf_event_mmap_page.
 *
 * The kernel keeps a page of memory up to date for each counter. The page names the CPU register
 * that the counter is in, and has an offset to add to that register's value. */
#include "counter/user_read.h"

#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each processor defines four things. SUPPORTED says whether it can do this at all, CONFIG1_REQUEST
 * has the bits of config1 that ask the kernel for access, read_counter reads a hardware counter,
 * and read_ticks reads the clock that the page's times are based on. */
#if defined(__x86_64__)

#define SUPPORTED true
#define CONFIG1_REQUEST 0

static bool read_counter(uint32_t index, uint64_t *value) {
  *value = __builtin_ia32_rdpmc((int)index);
  return true;
}

static uint64_t read_ticks(void) {
  return __builtin_ia32_rdtsc();
}

#elif defined(__aarch64__)

#define SUPPORTED true
#define CONFIG1_REQUEST 2 /* This is the bit that the kernel's arm64 driver calls "rdpmc". */

/* The register's name is part of the instruction, so each register needs a case of its own. */
#define REGISTER(number, name)                        \
  case number:                                        \
    __asm__ volatile("mrs %0, " name : "=r"(*value)); \
    return true;
#define EVENT(number) REGISTER(number, "pmevcntr" #number "_el0")
#define FIVE(a, b, c, d, e) EVENT(a) EVENT(b) EVENT(c) EVENT(d) EVENT(e)

static bool read_counter(uint32_t index, uint64_t *value) {
  switch (index) {
    FIVE(0, 1, 2, 3, 4)
    FIVE(5, 6, 7, 8, 9)
    FIVE(10, 11, 12, 13, 14)
    FIVE(15, 16, 17, 18, 19)
    FIVE(20, 21, 22, 23, 24)
    FIVE(25, 26, 27, 28, 29)
    EVENT(30)
    REGISTER(31, "pmccntr_el0")
    default:
      return false;
  }
}

static uint64_t read_ticks(void) {
  uint64_t ticks;
  __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}

#else

#define SUPPORTED false
#define CONFIG1_REQUEST 0

static bool read_counter(uint32_t index, uint64_t *value) {
  *value = index;
  return false;
}

static uint64_t read_ticks(void) {
  return 0;
}

#endif

void user_read_request(struct perf_event_attr *attr) {
  attr->config1 |= CONFIG1_REQUEST;
}

struct perf_event_mmap_page *user_read_map(int fd) {
  if (!SUPPORTED) return NULL;
  void *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
  return page == MAP_FAILED ? NULL : page;
}

void user_read_unmap(struct perf_event_mmap_page **page) {
  if (*page) munmap(*page, (size_t)getpagesize());
  *page = NULL;
}

/* Returns the time since the kernel last updated the page, which the page's times do not include.
 */
static int64_t since_update_ns(const volatile struct perf_event_mmap_page *page) {
  uint64_t ticks = read_ticks();
  /* A clock of fewer than 64 bits wraps around, so it is taken relative to the page's reading. */
  if (page->cap_user_time_short) {
    ticks = page->time_cycles + ((ticks - page->time_cycles) & page->time_mask);
  }
  /* This is time_offset + (ticks * time_mult >> shift), in two parts so that it cannot overflow. */
  unsigned shift = page->time_shift;
  uint64_t fraction = ticks & ((UINT64_C(1) << shift) - 1);
  return (int64_t)(page->time_offset + (ticks >> shift) * page->time_mult +
                   ((fraction * page->time_mult) >> shift));
}

/* Returns the low `width` bits of a register as a signed number. */
static int64_t sign_extend(uint64_t raw, unsigned width) {
  unsigned unused_bits = 64 - width;
  return (int64_t)(raw << unused_bits) >> unused_bits;
}

/* Makes one attempt, whose result is valid only if the kernel left the page alone meanwhile.
 * Returns false if the counter cannot be read in user space just now. */
static bool read_once(const volatile struct perf_event_mmap_page *page, Count *count) {
  /* This is the register's number plus 1, or 0 while the counter is in no register. */
  uint32_t index = page->index;
  unsigned width = page->pmc_width;
  /* With user access switched off, arm64 still claims the capability, but gives no index. */
  if (!page->cap_user_rdpmc || index == 0) return false;
  /* Without the time, a count that shared the hardware could not be scaled. */
  if (!page->cap_user_time) return false;
  if (width == 0 || width > 64) return false;
  uint64_t raw;
  if (!read_counter(index - 1, &raw)) return false;
  int64_t elapsed_ns = since_update_ns(page);
  count->value = (int64_t)((uint64_t)page->offset + (uint64_t)sign_extend(raw, width));
  count->enabled_ns = (int64_t)page->time_enabled + elapsed_ns;
  count->running_ns = (int64_t)page->time_running + elapsed_ns;
  return true;
}

bool user_read(const volatile struct perf_event_mmap_page *page, Count *count) {
  /* The kernel changes `lock` whenever it moves the counter, and the read is then repeated. */
  uint32_t sequence;
  do {
    sequence = page->lock;
    atomic_signal_fence(memory_order_seq_cst);
    if (!read_once(page, count)) return false;
    atomic_signal_fence(memory_order_seq_cst);
  } while (page->lock != sequence);
  return true;
}
