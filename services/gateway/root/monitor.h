/* The root process: it carries out the orders of order.h, and reads nothing else. */
#pragma once

#include "services/gateway/settings.h"

#include <sys/types.h>

/* Passes a stop signal on to control, and returns 0 once that has ended. It fails if control ends unasked, or has sent
 * what is not an order. */
int monitor_run(const char *run_dir, const struct gateway_settings *settings, pid_t control, int orders_fd,
                struct error *err);
