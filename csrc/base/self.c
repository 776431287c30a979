/* Caches the process id, and reads the calling thread's context switches. */
#include "base/self.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

_Atomic pid_t *_Atomic self_pid_cache;

/* Puts the cache in a page that a forked child sees as zeroes. On failure there is no cache. */
static void map_cache(void) {
  size_t size = (size_t)getpagesize();
  void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;
  if (madvise(page, size, MADV_WIPEONFORK) == 0) {
    self_pid_cache = page;
  } else {
    munmap(page, size);
  }
}

pid_t self_pid_refresh(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, map_cache);
  pid_t pid = getpid();
  if (self_pid_cache) *self_pid_cache = pid;
  return pid;
}

Switches self_thread_switches(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return (Switches){.voluntary = usage.ru_nvcsw, .involuntary = usage.ru_nivcsw};
}
