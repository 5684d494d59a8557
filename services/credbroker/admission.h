/* Whether one request may use a secret. */
#pragma once

#include "lib/sql.h"
#include "proto/broker.pb-c.h"

/* The request must lie within the sandbox's grant and one of each ancestor, and counts against the rate of each. The
 * caller holds sql_lock() and a transaction, whose rollback takes the counts back. `out` is for message_free(). */
int admission_grant(struct sql *store, const Bus__LeaseRequest *request, Bus__Grant **out, struct error *err);
