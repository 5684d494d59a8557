/* The root half: it carries out the orders of order.h, and reads nothing else. */
#pragma once

#include "lib/error.h"

/* Returns 0 on a stop signal, and an error when the other half has ended or sent what is not an order. */
int monitor_run(const char *run_dir, int orders_fd, struct error *err);
