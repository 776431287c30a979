/* Starts a child that may outlive both its handle and this process, such as a trace viewer. A
 * sleeping thread reaps the child, so it leaves no zombie even if the program that loaded luaperf
 * never calls luaperf again. */
#ifndef LUAPERF_BASE_DETACHED_H
#define LUAPERF_BASE_DETACHED_H

#include "base/process.h"

typedef struct DetachedProcess DetachedProcess;

/* Starts the child, and sets *child on success. Returns 0 or an errno. `input` and `output` become
 * its standard input and output, and take the same values as the items of ProcessOptions.fds. */
int detached_start(DetachedProcess **child, const char *const *argv, int input, int output);

/* Returns how the child ended, or NULL while it runs. */
const Process *detached_ended(const DetachedProcess *child);

/* Gives up the handle, and lets the child go on running. Does nothing for NULL. */
void detached_release(DetachedProcess *child);

#endif
