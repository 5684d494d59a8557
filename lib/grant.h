/* The scope of a grant. A proxy uses it to choose grants, and the broker to check what a proxy asks for. */
#pragma once

#include "proto/broker.pb-c.h"
#include "proto/policy.pb-c.h"

#include <stdbool.h>

/* Judges the host, port, method, path and TLS of the request; not the grant's lifetime or rate. */
bool grant_covers(const Bus__Grant *grant, const Bus__LeaseRequest *request);

/* Both put the same secret in the same part of a request. */
bool grant_is_placed_like(const Bus__Grant *grant, const Bus__Grant *other);
