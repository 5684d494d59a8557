#include "services/api/core/directory.h"

#include "lib/cleanup.h"
#include "lib/mirror.h"
#include "lib/names.h"
#include "lib/text.h"

#include <inttypes.h>
#include <string.h>

#define MATCHES                                                                                                        \
    "SELECT record FROM records WHERE tenant = ?1 AND state = coalesce(?4, state)"                                     \
    " AND template = coalesce(?5, template) AND name = coalesce(?6, name)"                                             \
    " AND (?7 IS NULL OR instr(lower(name), lower(?7)) OR instr(key, lower(?7)))"                                      \
    " AND (?8 IS NULL OR (origin != '' AND instr(',' || ?8 || ',', ',' || origin || ',')))"

static uint64_t recovered_at_ms(const Bus__Sandbox *sandbox)
{
    return sandbox->recovery && sandbox->recovery->checkpoint_at_ms ? sandbox->recovery->at_ms : 0;
}

/* A lost host says nothing, so the calls that wait for it would wait until their deadlines. */
static int interrupt_former_host(struct mirror *mirror, const Bus__Sandbox *sandbox, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(mirror->sql, "SELECT host FROM records WHERE key = ? AND host != ?",
                      SQL_ARGS(SQL_TEXT(sandbox->id), SQL_TEXT(sandbox->host)), &rows, err);
    if (r == 0 && (r = sql_next(rows, err)) > 0 && name_is_valid(sql_column_text(rows, 0)))
        bus_interrupt(mirror->bus, subject_of_worker(sql_column_text(rows, 0), "guest").text);
    return r;
}

static int store_sandbox(struct mirror *mirror, const char *id, const void *value, struct error *err)
{
    const Bus__Sandbox *sandbox = value;
    if (sandbox->state == BUS__SANDBOX__STATE__DELETED)
        return sql_run(mirror->sql, "DELETE FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(id)), err);
    int r = recovered_at_ms(sandbox) ? interrupt_former_host(mirror, sandbox, err) : 0;
    if (r < 0)
        return r;
    return sql_run(mirror->sql, "REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(id), SQL_TEXT(sandbox->tenant), SQL_INT(sandbox->created_at_ms),
                            SQL_TEXT(state_name(sandbox->state)), SQL_TEXT(sandbox->template_name),
                            SQL_TEXT(sandbox->name), SQL_TEXT(sandbox->host),
                            SQL_TEXT(sandbox->parent_id[0] ? sandbox->parent_id : sandbox->snapshot_id),
                            SQL_MESSAGE(sandbox)),
                   err);
}

int directory_start(struct bus *bus, struct mirror **out, struct error *err)
{
    static const struct mirror_kind kind = {
        .bucket = BUCKET_SANDBOXES,
        .type = &bus__sandbox__descriptor,
        .schema = "CREATE TABLE records (key TEXT PRIMARY KEY, tenant TEXT, created_at_ms INTEGER, state TEXT,"
                  "  template TEXT, name TEXT, host TEXT, origin TEXT, record BLOB);"
                  "CREATE INDEX by_age ON records (tenant, created_at_ms, key)",
        .store = store_sandbox,
    };
    return mirror_start(bus, &kind, out, err);
}

static int take_address(void *context, const void *record)
{
    struct sandbox_ref *ref = context;
    const Bus__Sandbox *sandbox = record;
    if (!name_is_valid(sandbox->host))
        return -EBADMSG;
    ref->generation = sandbox->generation;
    ref->recovered_at_ms = recovered_at_ms(sandbox);
    ref->vcpu = sandbox->resources ? sandbox->resources->vcpu : 0;
    ref->memory_mib = sandbox->resources ? sandbox->resources->memory_mib : 0;
    return text_copy(ref->host, sizeof(ref->host), sandbox->host);
}

int directory_refer(struct core *core, const Bus__Sandbox *record, struct sandbox_ref *out)
{
    *out = (struct sandbox_ref){ .core = core };
    if (sandbox_id_parse(record->id, &out->id) < 0 || tenant_id_parse(record->tenant, &out->tenant) < 0)
        return -EBADMSG;
    return take_address(out, record);
}

int directory_locate(struct core *core, struct tenant_id tenant, struct sandbox_id id, struct sandbox_ref *out,
                     struct error *err)
{
    struct sandbox_ref ref = { .core = core, .tenant = tenant, .id = id };
    int r = mirror_visit(core->directory, "SELECT record FROM records WHERE key = ? AND tenant = ?",
                         SQL_ARGS(SQL_TEXT(id.text), SQL_TEXT(tenant.text)), take_address, &ref, err);
    if (r == 0 && !ref.host[0])
        r = directory_read(&ref, NULL, err);
    if (r < 0)
        return r;
    *out = ref;
    return 0;
}

int directory_read(struct sandbox_ref *sandbox, Bus__Sandbox **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = bucket_get(sandbox->core->bus, BUCKET_SANDBOXES, sandbox->id.text, &bus__sandbox__descriptor, &record, NULL,
                       err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 || record->state == BUS__SANDBOX__STATE__DELETED || strcmp(record->tenant, sandbox->tenant.text) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no sandbox %s", sandbox->id.text);
    if (take_address(sandbox, record) < 0)
        return error_set(err, -EBADMSG, "the record of %s names no host", sandbox->id.text);
    if (out)
        *out = TAKE(record);
    return 0;
}

static bool entry_matches(const Bus__MetadataEntry *entry, const Bus__Pair *wanted)
{
    if (strcmp(entry->key, wanted->key) != 0)
        return false;
    if (entry->value_case == BUS__METADATA_ENTRY__VALUE_TEXT)
        return strcmp(entry->text, wanted->value) == 0;
    if (entry->value_case == BUS__METADATA_ENTRY__VALUE_FLAG)
        return strcmp(entry->flag ? "true" : "false", wanted->value) == 0;
    char number[24];
    (void)text_format(number, sizeof(number), "%" PRId64, entry->number);
    return strcmp(number, wanted->value) == 0;
}

static bool has_metadata(const Bus__Sandbox *sandbox, const Bus__Pair *wanted)
{
    for (size_t i = 0; i < sandbox->n_metadata; i++)
        if (entry_matches(sandbox->metadata[i], wanted))
            return true;
    return false;
}

struct listing {
    const struct directory_query *query;
    int (*visit)(void *context, const void *sandbox);
    void *context;
};

static int visit_match(void *context, const void *sandbox)
{
    const struct listing *listing = context;
    for (size_t i = 0; i < listing->query->metadata_count; i++)
        if (!has_metadata(sandbox, &listing->query->metadata[i]))
            return 1;
    return listing->visit(listing->context, sandbox);
}

int directory_list(struct core *core, const struct directory_query *query,
                   int (*visit)(void *context, const void *sandbox), void *context, struct error *err)
{
    int r = bucket_watch_catch_up(core->directory->watch, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;

    static const char newest_first[] =
        MATCHES " AND (created_at_ms, key) < (?2, ?3) ORDER BY created_at_ms DESC, key DESC";
    static const char oldest_first[] = MATCHES " AND (created_at_ms, key) > (?2, ?3) ORDER BY created_at_ms, key";
    uint64_t start_ms = query->is_oldest_first ? 0 : INT64_MAX;
    uint64_t before_ms = query->before_id[0] ? query->before_created_at_ms : start_ms;
    struct listing listing = { query, visit, context };
    return mirror_visit(core->directory, query->is_oldest_first ? oldest_first : newest_first,
                        SQL_ARGS(SQL_TEXT(query->tenant.text), SQL_INT(before_ms), SQL_TEXT(query->before_id),
                                 SQL_TEXT(query->state), SQL_TEXT(query->template_name), SQL_TEXT(query->name),
                                 SQL_TEXT(query->search), SQL_TEXT(query->origins)),
                        visit_match, &listing, err);
}

int directory_find(struct core *core, struct sandbox_id id, struct sandbox_ref *ref, Bus__Sandbox **out,
                   struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = mirror_visit(core->directory, "SELECT record FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(id.text)),
                         mirror_copy_record, &record, err);
    if (r == 0 && !record)
        r = bucket_get(core->bus, BUCKET_SANDBOXES, id.text, &bus__sandbox__descriptor, &record, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 || record->state == BUS__SANDBOX__STATE__DELETED)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no sandbox %s", id.text);

    if (directory_refer(core, record, ref) < 0)
        return error_set(err, -EBADMSG, "the record of %s names no tenant or no host", id.text);
    *out = TAKE(record);
    return 0;
}

int directory_visit_all(struct core *core, int (*visit)(void *context, const void *sandbox), void *context,
                        struct error *err)
{
    int r = bucket_watch_catch_up(core->directory->watch, deadline_in(CORE_CALL_MS), err);
    return r < 0 ? r : mirror_visit(core->directory, "SELECT record FROM records", NULL, visit, context, err);
}

int directory_visit_host(struct core *core, const char *host, int (*visit)(void *context, const void *sandbox),
                         void *context, struct error *err)
{
    int r = bucket_watch_catch_up(core->directory->watch, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    return mirror_visit(core->directory, "SELECT record FROM records WHERE host = ? ORDER BY key",
                        SQL_ARGS(SQL_TEXT(host)), visit, context, err);
}
