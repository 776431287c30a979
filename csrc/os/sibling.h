/* A worker that has loaded nothing yet splits in two, so that rivals get the same address layout.
 * The twin is a child of the worker's parent, with a channel and a process group of its own. */
#ifndef LUAPERF_OS_TWIN_H
#define LUAPERF_OS_TWIN_H

#include "os/process.h"

/* In the worker, which must have one thread. Returns in both. The twin's `channel` is
 * then a new one, and its directory, unless NULL, is `directory`. Where the system does not allow
 * it, there is no twin, and twin_adopt says so. */
void twin_split(int channel, const char *directory);

/* In the parent, when the next thing to come on `channel` is from twin_split. */
int twin_adopt(int channel, int64_t deadline_ns, Process *twin, int *twin_channel);

#endif
