/* Survives reading through a bad pointer. A sample may come while Lua is changing what it reads. */
#ifndef LUAPERF_STACK_GUARD_H
#define LUAPERF_STACK_GUARD_H

#include <stdbool.h>

/* Marks a function that may read memory that is freed, changing or not there. */
#define GUARDED __attribute__((no_sanitize("address", "undefined", "thread")))

/* Each call of guard_acquire needs one of guard_release. Between them, guard_run can be used. */
void guard_acquire(void);
void guard_release(void);

/* Returns what `read` returns, or false if it faults. It also returns false, without the call, if
 * the host has replaced the guard's handler. It is safe in a signal handler. */
bool guard_run(bool (*read)(void *data), void *data);

/* Does the same with no system call. It is only for use inside guard_run. */
bool guard_run_nested(bool (*read)(void *data), void *data);

#endif
