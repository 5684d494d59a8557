/* What monitors ask a service over HTTP: /metrics, /readyz and /livez. It has no secrets, and asks for none. */
#pragma once

#include "lib/service.h"

/* It serves the listening socket from a thread of its own, for as long as the process lasts. */
int probe_start(struct service *service, int fd, struct error *err);
