/* Whether one request may use a secret. */
#pragma once

#include "services/credbroker/lineage.h"

/* Declare as `CLEANUP(admission_clear) struct admission admission = { 0 };`. */
struct admission {
    struct lineage lineage;
    const Bus__Grant *grants[LINEAGE_DEPTH_MAX]; /* That of each member which covers the request. */
};

/* The request must come from the sandbox's owner, and lie within the sandbox's grant and one of each ancestor. */
int admission_check(struct store *store, const Bus__LeaseRequest *request, struct admission *out, struct error *err);

/* Counts the request against the rate of each of those grants, or of none. */
int admission_count(struct store *store, const struct admission *admission, struct error *err);

void admission_clear(struct admission *admission);
