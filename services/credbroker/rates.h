/* How often each grant has been used, counted in the rates bucket so that all brokers share one count. A window opens
 * with the first request after the last one has closed. Counts are not durable: if the bus loses them, they restart. */
#pragma once

#include "lib/bus.h"
#include "proto/policy.pb-c.h"

/* Counts one use, or is ERROR_RATE with the detail retry_after. A grant with no rate costs nothing. */
int rate_take(struct bus *bus, const char *sandbox_id, const Bus__Grant *grant, struct error *err);

/* Takes a use back. If that fails, it stays counted. */
void rate_give_back(struct bus *bus, const char *sandbox_id, const Bus__Grant *grant);
