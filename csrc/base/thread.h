/* Starts the threads that luaperf has in a host. */
#ifndef LUAPERF_BASE_THREAD_H
#define LUAPERF_BASE_THREAD_H

#include <pthread.h>

/* Starts a thread with a name of up to 15 bytes. The thread takes no signals, because the host
 * expects them on its own threads. Returns 0 or an errno.
 *
 * This returns only when the thread has started. A starting thread can hold a lock of the
 * allocator, as it does under AddressSanitizer. A child that the host forked then would never get
 * that lock. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *data), void *data);

#endif
