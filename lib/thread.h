/* Threads that last as long as the process. */
#pragma once

#include "lib/error.h"

/* The name, for ps and debuggers, has at most 15 bytes. */
int thread_start(const char *name, void *(*run)(void *argument), void *argument, struct error *err);
