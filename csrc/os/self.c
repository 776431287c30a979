#include "os/self.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* In a page that the kernel zeroes in a forked child. NULL before Linux 4.14. */
static _Atomic pid_t *cached_pid;

static void map_cache(void) {
  size_t size = (size_t)getpagesize();
  void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;
  if (madvise(page, size, MADV_WIPEONFORK) == 0) {
    cached_pid = page;
  } else {
    munmap(page, size);
  }
}

pid_t self_pid(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, map_cache);
  if (!cached_pid) return getpid();
  pid_t pid = atomic_load_explicit(cached_pid, memory_order_relaxed);
  if (pid == 0) {
    pid = getpid();
    atomic_store_explicit(cached_pid, pid, memory_order_relaxed);
  }
  return pid;
}

Switches self_thread_switches(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return (Switches){.voluntary = usage.ru_nvcsw, .involuntary = usage.ru_nivcsw};
}
