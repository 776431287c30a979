/* Signal handling for luaperf's own processes: the command and its workers. Library calls never
 * install a handler. */
#ifndef LUAPERF_OS_SIGNALS_H
#define LUAPERF_OS_SIGNALS_H

/* Records `signal` when it comes, and interrupts blocking calls. `notify`, unless NULL, runs in
 * the handler. */
int signals_catch(int signal, void (*notify)(void));

/* The last signal caught, or 0. */
int signals_caught(void);
void signals_forget(void);

/* For the leader of a process group: when the parent dies, kill the whole group. */
void signals_end_group_with_parent(void);

#endif
