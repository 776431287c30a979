/* Forks a worker that has loaded nothing yet, so that rivals get the same address layout.
 *
 * The new process is the worker's sibling rather than its child: both have the same parent. It
 * has a channel and a process group of its own. */
#ifndef LUAPERF_BASE_SIBLING_H
#define LUAPERF_BASE_SIBLING_H

#include "base/process.h"

/* Forks the calling worker, which must have one thread, and returns in both processes. In the
 * sibling, `channel` is then a new socket, and the working directory is `directory` unless that is
 * NULL. Where the system does not allow this there is no sibling, and sibling_adopt fails. */
void sibling_fork(int channel, const char *directory);

/* Gives the parent the sibling's process and channel. The next thing to come on `channel` must be
 * from sibling_fork. Returns ENOSYS if there is no sibling. */
int sibling_adopt(int channel, int64_t deadline_ns, Process *sibling, int *sibling_channel);

#endif
