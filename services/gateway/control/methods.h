/* Serves gateway.proto. */
#pragma once

#include "services/gateway/control/control.h"

/* Also takes over the slots that exist already, now and after each reconnection. */
int methods_serve(struct control *control, struct error *err);

/* Returns once the worker has every audit event so far, or at the deadline. */
void methods_flush_all(struct control *control, struct deadline deadline);
