/* The former names of os/detached.h, which the tracer still uses. */
#include "os/detached.h"

#define Guest DetachedProcess
#define guest_start detached_start
#define guest_ended detached_ended
#define guest_let_go detached_release
