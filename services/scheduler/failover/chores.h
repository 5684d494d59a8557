/* Named jobs in a bounded pool. A name that is waiting or running is not taken again. */
#pragma once

#include "lib/deadline.h"

#include <stddef.h>

struct chores;

/* It lasts as long as the process. NULL without memory. */
struct chores *chores_new(size_t threads_max, void (*run)(void *context, const char *name), void *context);

/* `name` fits NAME_SIZE. With no room it is dropped, so whatever needs doing must be asked for again. */
void chores_add(struct chores *chores, const char *name);

/* Returns when no job has that name, or at the deadline. */
void chores_await(struct chores *chores, const char *name, struct deadline deadline);
