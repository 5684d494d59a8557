/* The user's terminal, while a sandbox has the use of it. */
#pragma once

#include "lib/error.h"

#include <jansson.h>

/* Puts standard input in raw mode, if it is a terminal. From then on, a signal that ends or stops the process
 * restores the terminal first. Call it after signals_catch(), whose signals it leaves alone. */
int terminal_make_raw(struct error *err);

/* The same, but it only stops what is typed from showing. */
int terminal_hide_typing(struct error *err);

/* Safe in a signal handler, and when the terminal was not changed. */
void terminal_restore(void);

/* {cols, rows}; 80 by 24 where there is no terminal. */
json_t *terminal_size(void);

/* A value of TERM that describes this terminal and that guests know. */
const char *terminal_type(void);
