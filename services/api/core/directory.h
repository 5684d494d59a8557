/* The directory of sandboxes: the `sandboxes` bucket, mirrored into SQLite for routing and lists.
 * A deleted sandbox and another tenant's are both ERROR_NOT_FOUND. */
#pragma once

#include "proto/records.pb-c.h"
#include "services/api/core/core.h"

int directory_start(struct bus *bus, struct mirror **out, struct error *err);

/* Answers from the mirror, and asks the leader only on a miss. */
int directory_locate(struct core *core, struct tenant_id tenant, struct sandbox_id id, struct sandbox_ref *out,
                     struct error *err);

/* Asks the leader, so the record is never stale, and brings the reference up to date. `out` may be NULL. */
int directory_read(struct sandbox_ref *sandbox, Bus__Sandbox **out, struct error *err);

struct directory_query {
    struct tenant_id tenant;
    /* Where the page before ended. An empty ID starts at the newest. */
    uint64_t before_created_at_ms;
    const char *before_id;
    bool is_oldest_first; /* Then "before" is in that order too. */
    /* NULL matches all. */
    const char *state, *template_name, *name;
    const char *search;  /* Part of the name or the ID. */
    const char *origins; /* IDs, by commas: its parent is among them, or else the snapshot that it was created from. */
    /* All must match. A number or a flag matches its text. */
    const Bus__Pair *metadata;
    size_t metadata_count;
};

/* Catches up, then visits the matches, newest first, for as long as `visit` returns 1. It must not block. */
int directory_list(struct core *core, const struct directory_query *query,
                   int (*visit)(void *context, const void *sandbox), void *context, struct error *err);

/* These two see every tenant's sandboxes. They are for a caller who shows a sandbox's own token, not an API key. */
int directory_find(struct core *core, struct sandbox_id id, struct sandbox_ref *ref, Bus__Sandbox **out,
                   struct error *err);
int directory_visit_all(struct core *core, int (*visit)(void *context, const void *sandbox), void *context,
                        struct error *err);

/* For the operator: every tenant's sandboxes on one host. */
int directory_visit_host(struct core *core, const char *host, int (*visit)(void *context, const void *sandbox),
                         void *context, struct error *err);

/* Returns 0, or -EBADMSG for a damaged record. */
int directory_refer(struct core *core, const Bus__Sandbox *record, struct sandbox_ref *out);
