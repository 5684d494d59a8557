/* Turns the signals that would end us into events, so that they can be passed on, and work can be undone.
 * A second signal ends the process at once if the first has gone unheeded for a second. */
#pragma once

#include "lib/error.h"

/* Also ignores SIGPIPE. Calling it again does nothing. */
int signals_catch(struct error *err);

/* Makes events of SIGWINCH too, after signals_catch(). */
void signals_catch_resize(void);

/* Readable while an event waits. -1 before signals_catch(). */
int signals_fd(void);

/* The next signal, or 0. */
int signals_take(void);

static inline int signals_exit_code(int signal_number)
{
    return 128 + signal_number;
}

/* If the code stands for a Ctrl-C that was typed at our terminal, dies of SIGINT: only then does the calling shell
 * abandon its script or loop. Call it last. */
void signals_mirror_exit(int exit_code);
