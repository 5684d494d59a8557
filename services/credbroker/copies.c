#include "services/credbroker/copies.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

/* The copy is read before the record, so that a broker that was slow cannot replace a newer copy with an older one. */
static int publish_once(struct store *store, struct record_key key, struct entry *out, struct error *err)
{
    bool is_key = text_after(key.text, "key_");
    enum bucket_name bucket = is_key ? BUCKET_KEYS : BUCKET_TENANTS;
    CLEANUP(packed_clear) ProtobufCBinaryData copy = { 0 };
    struct bucket_write write = { .is_conditional = true };
    int r = bucket_get_packed(store->bus, bucket, record_key_id(&key), &copy, &write.revision, err);
    if ((r < 0 && r != -ENOENT) || (r = store_read(store, key, out, err)) < 0)
        return r;
    Bus__Record *record = out->record;
    if (record->body_case != (is_key ? BUS__RECORD__BODY_API_KEY : BUS__RECORD__BODY_ACCOUNT))
        return error_set(err, -EBADMSG, "the record %s holds something else", key.text);

    *(is_key ? &record->api_key->version : &record->account->version) = record->version;
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(is_key ? &record->api_key->base : &record->account->base, &packed) < 0)
        return error_no_memory(err);
    if (copy.data && copy.len == packed.len && memcmp(copy.data, packed.data, copy.len) == 0)
        return 0;
    write.value = packed;
    return bucket_write(store->bus, bucket, record_key_id(&key), &write, err);
}

int copy_publish(struct store *store, struct record_key key, struct entry *out, struct error *err)
{
    unsigned races = 0;
    int r;
    do
        r = publish_once(store, key, out, err);
    while (bucket_lost_race(&r, &races, err));
    return r;
}

/* Accounts come first, so that no key works before its tenant's limits do. */
int copies_publish(struct store *store, struct error *err)
{
    static const char *const prefixes[] = { "account_", "key_" };
    CLEANUP(entry_clear) struct entry entry = { 0 };
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(prefixes); i++) {
        CLEANUP(row_clear) struct row row = { 0 };
        while (r == 0 && (r = replica_next(store->replica, prefixes[i], &row, err)) > 0)
            r = copy_publish(store, row.key, &entry, err);
    }
    return r;
}
