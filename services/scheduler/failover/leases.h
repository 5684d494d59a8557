/* The hosts' leases, as the leader has them. */
#pragma once

#include "lib/bucket.h"

/* A host that has never had a lease has not lost it. */
int lease_is_revoked(struct bus *bus, const char *host, bool *out, struct error *err);

/* -EEXIST if it has been renewed since it had that serial. */
int lease_revoke(struct bus *bus, const char *host, uint64_t serial, struct error *err);

/* Marks the host's report as lost, if its lease is revoked. The worker's next report undoes that. */
int lease_report_loss(struct bus *bus, const char *host, struct error *err);
