/* Catches and blocks signals. Only luaperf's own processes, the command and its workers, catch
 * them. A call of the library never installs a handler. */
#ifndef LUAPERF_BASE_SIGNALS_H
#define LUAPERF_BASE_SIGNALS_H

#include <signal.h>

/* Installs a handler that records `signal`, and makes blocking calls fail with EINTR. Unless it is
 * NULL, `notify` also runs in the handler. SIGHUP is recorded only once, and stays ignored if it
 * is ignored now. Returns 0 or an errno. */
int signals_catch(int signal, void (*notify)(void));

/* Returns the last signal that was caught, or 0 if none was since signals_forget. */
int signals_caught(void);
void signals_forget(void);

/* Arranges for the whole process group to be killed when the parent dies. Does nothing unless this
 * process leads its group. */
void signals_end_group_with_parent(void);

/* Blocks every signal in the calling thread. Unless it is NULL, `before` gets the previous mask,
 * which signals_restore puts back. */
void signals_block_all(sigset_t *before);
void signals_restore(const sigset_t *before);

#endif
