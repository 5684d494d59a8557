/* What this host knows of each tenant's account, and the tenant's share of its quota here. Any thread may call these.
 */
#pragma once

#include "lib/buffer.h"
#include "services/vmm-worker/db/claims.h"
#include "services/vmm-worker/worker.h"

/* NULL without memory. */
struct standings *standings_new(void);

/* Asks for what a job is about to take. Fails with ERROR_QUOTA, or ERROR_FORBIDDEN for a tenant that is suspended.
 * A claim on storage alone goes by the account as it was last read, so that it needs the bus only under a quota. */
int standing_claim(struct worker *worker, const struct quota_claim *claim, struct error *err);

/* The sandbox's job is over: its claims go, and whatever the tenant has given up is free on every host. */
void standing_settle(struct worker *worker, const char *tenant, const char *job);

/* The bus may have lost what was reported, so every tenant that has a quota is due a report. */
void standings_doubt(struct worker *worker);

/* Reports for each tenant that is due, or whose holdings have changed. */
int standings_report(struct worker *worker, struct error *err);

/* Reads the account anew, and obeys it: a suspended tenant's VMs are suspended. */
int standing_review(struct worker *worker, const char *tenant, struct error *err);

/* Appends the tenant's private ranges, as text. */
int standing_ranges(struct worker *worker, const char *tenant, struct buffer *out, struct error *err);
