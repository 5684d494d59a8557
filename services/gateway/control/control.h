/* The unprivileged half: it serves `gateway.<host>.*`, by orders to the root half. */
#pragma once

#include "lib/service.h"

/* Returns when the service is told to stop. The process is killed when `root`, its parent, ends. */
int control_run(struct service *service, pid_t root, int orders_fd, struct error *err);
