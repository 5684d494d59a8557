/* Feeds a descriptor to a process's standard input, from a thread. Each piece is a request of its own, which can be
 * repeated after a break without being written twice. */
#pragma once

#include "cli/process/remote.h"

struct input_feed;

/* If the feed fails it kills the process, which would otherwise wait for ever or act on half of its input. */
int input_feed_start(const struct remote *remote, int fd, struct input_feed **out, struct error *err);

/* Ends the feed wherever it is, and returns its failure if it had one. NULL is no error. */
int input_feed_stop(struct input_feed **feed, struct error *err);
