/* Finds the threads and processes that the calling process has started. */
#ifndef LUAPERF_BASE_FAMILY_H
#define LUAPERF_BASE_FAMILY_H

#include <stdbool.h>

/* Returns whether there is a child that has not been reaped. It reaps none. */
bool family_has_children(void);

/* Returns whether there is a thread besides the caller. Without /proc it returns false. */
bool family_has_threads(void);

/* Returns false if it is certain that no child has left a process behind, as a daemon does. If a
 * child was ever reaped, this reads all of /proc. */
bool family_may_have_orphans(void);

/* Kills and reaps all descendants, except those that it has no permission to signal. The caller
 * must be a subreaper, so that it inherits the children of each process that it kills. Returns
 * whether any still ran. */
bool family_end_descendants(void);

#endif
