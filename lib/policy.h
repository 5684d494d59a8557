/* Making a network policy smaller, and telling whether one is. None of this does I/O. */
#pragma once

#include "lib/error.h"
#include "proto/worker.pb-c.h"

/* ERROR_FORBIDDEN, naming the cause, unless `wanted` is sure to permit nothing that `held` does not. Each allowance
 * must lie within a single one of `held`, after every denial of `held` that it could meet. */
int policy_check_narrows(const Bus__Policy *wanted, const Bus__Policy *held, struct error *err);

/* Takes the grants of a secret, given by name or ID, out of an unpacked policy and its document. */
int policy_revoke(Bus__NetworkPolicy *network, const char *secret, struct error *err);
