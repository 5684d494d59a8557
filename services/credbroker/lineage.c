#include "services/credbroker/lineage.h"

#include "lib/cleanup.h"

#include <string.h>

/* NULL if there is none, or it is another tenant's. */
static const Bus__Holder *holder_of(const Bus__Record *record, const char *tenant)
{
    return record->body_case == BUS__RECORD__BODY_HOLDER && strcmp(record->tenant, tenant) == 0 ? record->holder : NULL;
}

int lineage_read(struct store *store, const char *tenant, const char *sandbox_id, struct lineage *out,
                 struct error *err)
{
    for (const char *id = sandbox_id; *id; id = out->members[out->count - 1].holder->parent_id) {
        if (out->count == LINEAGE_DEPTH_MAX)
            return error_refuse(err, ERROR_FORBIDDEN, "it has more than %d ancestors", LINEAGE_DEPTH_MAX - 1);
        CLEANUP(entry_clear) struct entry entry = { 0 };
        int r = store_read(store, record_key_of("holder", id), &entry, err);
        if (r < 0)
            return r;
        const Bus__Holder *holder = holder_of(entry.record, tenant);
        if (!holder && out->count == 0)
            return 0;
        if (!holder)
            return error_refuse(err, ERROR_FORBIDDEN, "the grants of its ancestor %s are gone", id);
        out->members[out->count++] = (struct member){ id, holder, TAKE(entry.record) };
    }
    return 0;
}

void lineage_clear(struct lineage *lineage)
{
    while (lineage->count > 0)
        message_free(lineage->members[--lineage->count].record);
}

/* A NULL secret stands for any. */
static bool has_lost_since(const Bus__Holder *holder, const char *secret_id, uint64_t revision)
{
    for (size_t i = 0; i < holder->n_losses && holder->losses[i]->revision > revision; i++)
        if (!secret_id || strcmp(holder->losses[i]->secret_id, secret_id) == 0)
            return true;
    return holder->forgotten_revision > revision;
}

bool lineage_has_revoked(const struct lineage *lineage, const char *secret_id)
{
    for (size_t i = 0; i < lineage->count; i++) {
        const Bus__Holder *holder = lineage->members[i].holder;
        for (size_t j = 0; j < holder->n_revoked; j++)
            if (strcmp(holder->revoked[j], secret_id) == 0)
                return true;
        if (i > 0 && has_lost_since(holder, secret_id, lineage->members[i - 1].holder->parent_revision))
            return true;
    }
    return false;
}

static int holder_write(const struct entry *entry, const char *tenant, Bus__Holder *holder, struct error *err)
{
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = tenant;
    next.expires_at_ms = holder->is_deleted ? clock_unix_ms() + LINEAGE_GRACE_MS : 0;
    next.body_case = BUS__RECORD__BODY_HOLDER;
    next.holder = holder;
    return entry_write(entry, "", &next, err);
}

static bool grants_have_secret(Bus__Grant *const *grants, size_t count, const char *secret_id)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(grants[i]->secret_id, secret_id) == 0)
            return true;
    return false;
}

static bool losses_have_secret(Bus__Loss *const *losses, size_t count, const char *secret_id)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(losses[i]->secret_id, secret_id) == 0)
            return true;
    return false;
}

static int grants_replace(const struct entry *entry, const Bus__Holder *last, const Bus__GrantsRequest *request,
                          struct error *err)
{
    CLEANUP(freep) Bus__Loss *fresh = calloc(last->n_grants + 1, sizeof(*fresh));
    CLEANUP(freep) Bus__Loss **losses = calloc(last->n_grants + last->n_losses + 1, sizeof(Bus__Loss *));
    if (!fresh || !losses)
        return error_no_memory(err);
    size_t fresh_count = 0;
    for (size_t i = 0; i < last->n_grants; i++) {
        const char *secret_id = last->grants[i]->secret_id;
        if (grants_have_secret(request->grants, request->n_grants, secret_id) ||
            losses_have_secret(losses, fresh_count, secret_id))
            continue;
        Bus__Loss *loss = &fresh[fresh_count];
        bus__loss__init(loss);
        loss->secret_id = secret_id;
        loss->revision = request->revision;
        losses[fresh_count++] = loss;
    }

    Bus__Holder next = *last;
    next.revision = request->revision;
    next.grants = request->grants;
    next.n_grants = request->n_grants;
    next.losses = losses;
    next.n_losses = fresh_count;
    for (size_t i = 0; i < last->n_losses; i++)
        if (!losses_have_secret(losses, fresh_count, last->losses[i]->secret_id))
            losses[next.n_losses++] = last->losses[i];
    if (next.n_losses > LOSSES_MAX) {
        next.forgotten_revision = losses[LOSSES_MAX]->revision;
        next.n_losses = LOSSES_MAX;
    }
    return holder_write(entry, request->tenant, &next, err);
}

/* A parent is always older than its child, so the tree has no cycle. */
static int join(const struct entry *entry, const Bus__GrantsRequest *request, struct error *err)
{
    Bus__Holder empty = BUS__HOLDER__INIT;
    empty.parent_id = request->parent_id;
    empty.joined_at_ms = clock_unix_ms();
    if (*request->parent_id) {
        CLEANUP(entry_clear) struct entry above = { 0 };
        int r = store_read(entry->store, record_key_of("holder", request->parent_id), &above, err);
        if (r < 0)
            return r;
        const Bus__Holder *parent = holder_of(above.record, request->tenant);
        if (!parent && request->n_grants > 0)
            return error_refuse(err, ERROR_FORBIDDEN, "%.64s has no grants to hand down", request->parent_id);
        if (!parent)
            return 0;
        empty.parent_revision = parent->revision;
    }
    return grants_replace(entry, &empty, request, err);
}

/* A deleted sandbox adds no limit if it has the very grants of a parent that is deleted too, and so can never change
 * them, and has revoked nothing in the line that branched off at `revision`. */
static bool adds_no_limit(const Bus__Holder *holder, const Bus__Holder *parent, uint64_t revision)
{
    if (!holder->is_deleted || !parent->is_deleted || holder->n_revoked > 0 || has_lost_since(holder, NULL, revision))
        return false;
    for (size_t i = 0; i < parent->n_grants; i++) {
        bool is_kept = false;
        for (size_t j = 0; j < holder->n_grants && !is_kept; j++)
            is_kept = message_equal(&parent->grants[i]->base, &holder->grants[j]->base);
        if (!is_kept)
            return false;
    }
    return true;
}

/* Passing over such ancestors keeps the tree shallow for whoever forks and deletes the parent, again and again. */
static int retire(const struct entry *entry, const Bus__Holder *last, const char *tenant, struct error *err)
{
    CLEANUP(lineage_clear) struct lineage above = { 0 };
    int r = lineage_read(entry->store, tenant, last->parent_id, &above, err);
    if (r < 0 && err->kind != ERROR_FORBIDDEN)
        return r;
    Bus__Holder next = *last;
    next.is_deleted = true;
    for (size_t i = 0; i + 1 < above.count; i++) {
        const Bus__Holder *parent = above.members[i].holder;
        if (!adds_no_limit(parent, above.members[i + 1].holder, next.parent_revision))
            break;
        next.parent_id = parent->parent_id;
        next.parent_revision = parent->parent_revision;
    }
    return holder_write(entry, tenant, &next, err);
}

static int holder_change(const struct entry *entry, void *context, struct error *err)
{
    const Bus__GrantsRequest *request = context;
    /* A withdrawal leaves a record even where there was none, since it may have overtaken the grants. */
    if (entry->record->body_case == BUS__RECORD__BODY__NOT_SET)
        return request->is_deleted ? retire(entry, &(Bus__Holder)BUS__HOLDER__INIT, request->tenant, err)
                                   : join(entry, request, err);
    const Bus__Holder *last = holder_of(entry->record, request->tenant);
    if (!last || last->is_deleted)
        return 0;
    if (request->is_deleted)
        return retire(entry, last, request->tenant, err);
    return request->revision > last->revision ? grants_replace(entry, last, request, err) : 0;
}

int lineage_set_grants(struct store *store, const Bus__GrantsRequest *request, struct error *err)
{
    return store_change(store, record_key_of("holder", request->sandbox_id), "", holder_change, (void *)request, err);
}

/* Returns how many it removed, or a negative errno. */
static int leaves_remove(struct store *store, uint64_t now_ms, struct error *err)
{
    CLEANUP(row_clear) struct row row = { 0 };
    int count = 0;
    int r = store_catch_up(store, err);
    for (; r == 0 && (r = replica_next_expired(store->replica, now_ms, &row, err)) > 0; count++) {
        r = bucket_delete(store->bus, BUCKET_RATES, record_key_id(&row.key), err);
        if (r == 0)
            r = bucket_delete(store->bus, BUCKET_BROKER, row.key.text, err);
        if (r == 0)
            r = replica_forget(store->replica, row.key.text, err);
    }
    return r < 0 ? r : count;
}

int lineage_collect(struct store *store, uint64_t now_ms, struct error *err)
{
    int r = leaves_remove(store, now_ms, err);
    if (r <= 0)
        return r;
    while (r > 0)
        r = leaves_remove(store, now_ms, err);
    if (r == 0)
        r = bucket_compact(store->bus, BUCKET_RATES, err);
    return r < 0 ? r : bucket_compact(store->bus, BUCKET_BROKER, err);
}
