/* What makes a restored VM this sandbox, now: its clock, randomness, names and environment. */
#pragma once

#include "guest/link/call.h"

int identity_init(struct error *err);

/* Never NULL. It lasts until the next refresh. */
const Guest__Identity *identity_current(void);

/* The sandbox's variable, unless that is absent or empty. */
const char *identity_variable(const char *name, const char *fallback);

call_handler serve_refresh;

/* Does the work of a claim, with made-up values that the real one replaces. It does nothing after the real one. */
int identity_rehearse(struct error *err);
