/* The root process: it carries out the orders of order.h, and reads nothing else. */
#pragma once

#include "services/gateway/settings.h"

/* Returns 0 on a stop signal, and an error when control has ended or sent what is not an order. */
int monitor_run(const char *run_dir, const struct gateway_settings *settings, int orders_fd, struct error *err);
