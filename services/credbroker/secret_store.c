#include "services/credbroker/secret_store.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/text.h"

#include <string.h>

struct seal_context {
    char text[2 * ID_SIZE];
};

static struct seal_context context_of(const char *tenant, const char *id)
{
    struct seal_context context;
    text_format(context.text, sizeof(context.text), "%s/%s", tenant, id);
    return context;
}

/* NULL if there is none, or if it has an ID other than `id`, which may be NULL. */
static const Bus__StoredSecret *stored_of(const struct entry *entry, const char *id)
{
    const Bus__Record *record = entry->record;
    bool is_there =
        record->body_case == BUS__RECORD__BODY_SECRET && (!id || strcmp(record->secret->facts->id, id) == 0);
    return is_there ? record->secret : NULL;
}

static int refuse_absent(const char *reference, struct error *err)
{
    return error_refuse(err, ERROR_NOT_FOUND, "there is no secret \"%s\"", reference);
}

/* The replica knows its name, and the leader whether it still stands. Returns 1 if so. */
static int find_by_id(struct store *store, const char *tenant, const char *id, struct entry *out, struct error *err)
{
    CLEANUP(row_clear) struct row row = { 0 };
    int r = replica_secret_with_id(store->replica, tenant, id, &row, err);
    if (r <= 0)
        return r;
    r = store_read(store, row.key, out, err);
    return r < 0 ? r : stored_of(out, row.record->secret->facts->id) != NULL;
}

int secret_find(struct store *store, const char *tenant, const char *reference, struct entry *out, struct error *err)
{
    int r = find_by_id(store, tenant, reference, out, err);
    if (r != 0)
        return r < 0 ? r : 0;
    r = store_read(store, record_key_of_secret(tenant, reference), out, err);
    if (r < 0 || stored_of(out, NULL))
        return r;
    r = store_catch_up(store, err);
    if (r == 0)
        r = find_by_id(store, tenant, reference, out, err);
    if (r == 0)
        return refuse_absent(reference, err);
    return r < 0 ? r : 0;
}

struct change {
    struct keyring *keyring;
    const char *tenant;
    struct data_key data_key;
    const Bus__SecretRequest *request; /* NULL to reseal. */
    const char *id;                    /* Of the secret to change. */
};

static void change_clear(struct change *change)
{
    data_key_clear(&change->data_key);
}

static int content_open(const struct change *change, const Bus__StoredSecret *stored, struct buffer *out,
                        struct error *err)
{
    struct seal_context context = context_of(change->tenant, stored->facts->id);
    struct span sealed = span_of_field(stored->sealed);
    if (!stored->is_under_data_key)
        return unseal(master_for(&change->keyring->masters, context.text, sealed), context.text, sealed, out, err);
    CLEANUP(seal_key_clear) struct seal_key key = { 0 };
    memcpy(key.bytes, change->data_key.bytes, sizeof(key.bytes));
    return unseal(&key, context.text, sealed, out, err);
}

static int sealed_write(const struct entry *entry, const struct change *change, Bus__Secret *facts,
                        const struct buffer *plain, struct error *err)
{
    CLEANUP(seal_key_clear) struct seal_key key = { 0 };
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    memcpy(key.bytes, change->data_key.bytes, sizeof(key.bytes));
    int r = change->data_key.is_set ? 0 : master_current(entry->store, &change->keyring->masters, &key, err);
    if (r == 0)
        r = seal(&key, context_of(change->tenant, facts->id).text, (struct span){ plain->data, plain->size }, &sealed,
                 err);
    Bus__StoredSecret stored = BUS__STORED_SECRET__INIT;
    stored.facts = facts;
    stored.sealed = field_of_buffer(&sealed);
    stored.is_under_data_key = change->data_key.is_set;
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = change->tenant;
    next.body_case = BUS__RECORD__BODY_SECRET;
    next.secret = &stored;
    return r < 0 ? r : entry_write(entry, change->request ? change->request->change_id : "", &next, err);
}

/* Writes the request's content as the version after that of `facts`. */
static int content_write(const struct entry *entry, const struct change *change, Bus__Secret facts, struct error *err)
{
    const Bus__SecretRequest *request = change->request;
    CLEANUP(plain_clear) struct buffer plain = { 0 };
    uint8_t *room = buffer_reserve(&plain, bus__secret_content__get_packed_size(request->content));
    if (!room)
        return error_no_memory(err);
    buffer_commit(&plain, bus__secret_content__pack(request->content, room));

    facts.is_oauth2 = request->content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2;
    facts.updated_at_ms = clock_unix_ms();
    if (facts.version++ == 0)
        facts.created_at_ms = facts.updated_at_ms;
    if (*request->metadata)
        facts.metadata = request->metadata;
    return sealed_write(entry, change, &facts, &plain, err);
}

static int change_reseal(const struct entry *entry, void *context, struct error *err)
{
    const Bus__StoredSecret *stored = stored_of(entry, NULL);
    if (!stored || stored->is_under_data_key)
        return 0;
    CLEANUP(plain_clear) struct buffer plain = { 0 };
    int r = content_open(context, stored, &plain, err);
    /* One that was sealed under a lost master key can only be given a new value. */
    if (r < 0)
        return r == -EBADMSG ? 0 : r;
    return sealed_write(entry, context, stored->facts, &plain, err);
}

int secrets_reseal(struct keyring *keyring, const char *tenant, struct error *err)
{
    CLEANUP(change_clear) struct change change = { keyring, tenant };
    CLEANUP(row_clear) struct row row = { 0 };
    struct record_key prefix = record_key_of(record_key_of("secret", tenant).text, "");
    int r = keyring_data_key(keyring, tenant, false, &change.data_key, err);
    if (r < 0 || !change.data_key.is_set)
        return r;
    r = store_catch_up(keyring->store, err);
    while (r == 0 && (r = replica_next(keyring->store->replica, prefix.text, &row, err)) > 0) {
        bool is_due = row.record->body_case == BUS__RECORD__BODY_SECRET && !row.record->secret->is_under_data_key;
        r = is_due ? store_change(keyring->store, row.key, "", change_reseal, &change, err) : 0;
    }
    return r;
}

int secret_renew(struct keyring *keyring, const struct row *row, struct error *err)
{
    const Bus__Record *record = row->record;
    if (record->body_case != BUS__RECORD__BODY_SECRET || !record->secret->facts ||
        !master_is_older(&keyring->masters, context_of(record->tenant, record->secret->facts->id).text,
                         span_of_field(record->secret->sealed)))
        return 0;
    int r = store_change(keyring->store, row->key, "", change_reseal, &(struct change){ keyring, record->tenant }, err);
    return r < 0 ? r : 1;
}

static int content_change(struct change *change, struct record_key key, store_change_fn *apply, struct error *err)
{
    int r = keyring_data_key(change->keyring, change->tenant, false, &change->data_key, err);
    if (r == 0)
        r = store_change(change->keyring->store, key, change->request->change_id, apply, change, err);
    /* The tenant may have brought a key meanwhile, and whoever took it may have missed this write. */
    return r < 0 || change->data_key.is_set ? r : secrets_reseal(change->keyring, change->tenant, err);
}

static int change_create(const struct entry *entry, void *context, struct error *err)
{
    static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
    const struct change *change = context;
    if (stored_of(entry, change->id))
        return 0;
    if (stored_of(entry, NULL))
        return error_refuse(err, ERROR_CONFLICT, "the secret \"%s\" exists; rotate it to change it",
                            change->request->reference);
    int r = store_catch_up(entry->store, err);
    if (r < 0)
        return r;

    LOCK_SCOPE(&counting);
    r = replica_count_secrets(entry->store->replica, change->tenant, err);
    if (r >= SECRETS_PER_TENANT_MAX)
        return error_refuse(err, ERROR_QUOTA, "a tenant has at most %d secrets", SECRETS_PER_TENANT_MAX);
    Bus__Secret facts = BUS__SECRET__INIT;
    facts.id = change->id;
    facts.name = change->request->reference;
    return r < 0 ? r : content_write(entry, change, facts, err);
}

int secret_create(struct keyring *keyring, const Bus__SecretRequest *request, struct error *err)
{
    CLEANUP(change_clear)
    struct change change = { keyring, request->tenant, .request = request, .id = request->change_id };
    return content_change(&change, record_key_of_secret(request->tenant, request->reference), change_create, err);
}

static int change_rotate(const struct entry *entry, void *context, struct error *err)
{
    const struct change *change = context;
    const Bus__StoredSecret *stored = stored_of(entry, change->id);
    return stored ? content_write(entry, change, *stored->facts, err) : refuse_absent(change->request->reference, err);
}

int secret_rotate(struct keyring *keyring, const struct entry *secret, const Bus__SecretRequest *request,
                  struct error *err)
{
    CLEANUP(change_clear) struct change change = { keyring, request->tenant, .request = request };
    change.id = secret->record->secret->facts->id;
    return content_change(&change, secret->key, change_rotate, err);
}

static int change_delete(const struct entry *entry, void *context, struct error *err)
{
    const struct change *change = context;
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = change->tenant;
    return stored_of(entry, change->id) ? entry_write(entry, change->request->change_id, &next, err) : 0;
}

int secret_delete(const struct entry *secret, const Bus__SecretRequest *request, struct error *err)
{
    struct change change = { .tenant = request->tenant, .request = request, .id = secret->record->secret->facts->id };
    return store_change(secret->store, secret->key, request->change_id, change_delete, &change, err);
}

/* The secret is read before the key, so that the key is there if the secret is under it. */
int secret_reveal(struct keyring *keyring, const char *tenant, const Bus__Grant *grant, struct entry *secret,
                  Bus__SecretContent **out, struct error *err)
{
    int r = store_read(keyring->store, record_key_of_secret(tenant, grant->secret), secret, err);
    if (r < 0)
        return r;
    const Bus__StoredSecret *stored = stored_of(secret, grant->secret_id);
    if (!stored)
        return error_refuse(err, ERROR_NOT_FOUND, "the secret has been deleted");

    CLEANUP(change_clear) struct change change = { keyring, tenant };
    CLEANUP(plain_clear) struct buffer plain = { 0 };
    r = keyring_data_key(keyring, tenant, false, &change.data_key, err);
    if (r == 0)
        r = content_open(&change, stored, &plain, err);
    if (r < 0)
        return r;
    *out = bus__secret_content__unpack(NULL, plain.size, plain.data);
    return *out ? 0 : error_no_memory(err);
}

void secret_content_freep(Bus__SecretContent **pointer)
{
    Bus__SecretContent *content = TAKE(*pointer);
    if (!content)
        return;
    bool is_oauth2 = content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2;
    const char *secret = is_oauth2 ? content->oauth2->client_secret : content->value;
    if (secret && *secret)
        explicit_bzero((char *)secret, strlen(secret));
    message_free(content);
}
