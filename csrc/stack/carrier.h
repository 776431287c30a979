/* Handles the signal that carries a ticker's interruptions.
 *
 * It is the one that the C library keeps for cancelling threads. The library lets no program
 * handle, reset, block or wait for it, so using it takes nothing from the host. The library's own
 * handler ignores what the library did not send.
 *
 * Its default action ends the process. So the handler is never removed, and a sender must not
 * outlast an exec. */
#ifndef LUAPERF_STACK_CARRIER_H
#define LUAPERF_STACK_CARRIER_H

#include <signal.h>
#include <stdbool.h>

#ifdef __GLIBC__
#define CARRIER_SIGNAL 32
#else
#define CARRIER_SIGNAL 33 /* musl */
#endif

typedef void CarrierHandler(int signal, siginfo_t *info, void *context);

/* Puts the handler in front of the library's. It may be called again with the same handler. Returns
 * 0 or an errno. */
int carrier_install(CarrierHandler *handler);

/* Returns whether the library's handler has taken the place of the installed one. The library
 * installs its own once, when the process first cancels a thread. */
bool carrier_is_displaced(void);

/* Passes a signal on to the earlier handler. It is for the installed one to call. */
void carrier_forward(siginfo_t *info, void *context);

#endif
