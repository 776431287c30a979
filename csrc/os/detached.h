/* A child that may outlive both its handle and this process, such as a viewer. A sleeping thread
 * reaps it, so it leaves no zombie even if the host never calls us again. */
#ifndef LUAPERF_OS_GUEST_H
#define LUAPERF_OS_GUEST_H

#include "os/process.h"

typedef struct DetachedProcess DetachedProcess;

/* With these as its standard input and output, as in ProcessOptions. */
int detached_start(DetachedProcess **guest, const char *const *argv, int input, int output);

/* NULL while it runs. */
const Process *detached_ended(const DetachedProcess *guest);

/* It goes on running. NULL is fine. */
void detached_release(DetachedProcess *guest);

#endif
