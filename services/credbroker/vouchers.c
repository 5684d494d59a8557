#include "services/credbroker/vouchers.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/credbroker/broker.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#define KEY_RECORD record_key_of("voucher", "key")

/* The time of its issue, a dot, and a code. */
struct voucher {
    char text[24 + 2 * DIGEST_BYTES];
};

static int key_make(const struct entry *entry, void *context, struct error *err)
{
    (void)context;
    if (entry->record->body_case == BUS__RECORD__BODY_VOUCHER_KEY)
        return 0;
    uint8_t key[DIGEST_BYTES];
    random_fill(key, sizeof(key));
    Bus__Record next = BUS__RECORD__INIT;
    next.body_case = BUS__RECORD__BODY_VOUCHER_KEY;
    next.voucher_key = (ProtobufCBinaryData){ sizeof(key), key };
    int r = entry_write(entry, "", &next, err);
    explicit_bzero(key, sizeof(key));
    return r;
}

static int key_read(struct store *store, struct entry *out, struct error *err)
{
    int r = store_read(store, KEY_RECORD, out, err);
    if (r == 0 && out->record->body_case != BUS__RECORD__BODY_VOUCHER_KEY &&
        (r = store_change(store, KEY_RECORD, "", key_make, NULL, err)) == 0)
        r = store_read(store, KEY_RECORD, out, err);
    if (r == 0 && out->record->body_case != BUS__RECORD__BODY_VOUCHER_KEY)
        return error_refuse(err, ERROR_UNAVAILABLE, "the bus has lost the key of the vouchers");
    return r;
}

static int voucher_make(const struct entry *key, const char *tenant, const char *sandbox_id, const Bus__Grant *grant,
                        uint64_t at_ms, struct voucher *out, struct error *err)
{
    char subject[4 * ID_SIZE];
    const ProtobufCBinaryData *secret = &key->record->voucher_key;
    if (text_format(subject, sizeof(subject), "%s/%s/%s/%" PRIu64, tenant, sandbox_id, grant->secret_id, at_ms) < 0)
        return error_refuse(err, ERROR_INVALID, "a grant has too long an ID");
    struct digest code = digest_keyed(secret->data, secret->len, subject);
    return text_format(out->text, sizeof(out->text), "%" PRIu64 ".%s", at_ms, code.hex);
}

int handle_vouch(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__GrantsRequest *request = message;
    CLEANUP(entry_clear) struct entry key = { 0 };
    CLEANUP(freep) struct voucher *made = calloc(request->n_grants + 1, sizeof(*made));
    CLEANUP(freep) const char **texts = calloc(request->n_grants + 1, sizeof(*texts));
    if (!made || !texts)
        return error_no_memory(err);
    int r = key_read(&broker->store, &key, err);
    for (size_t i = 0; r == 0 && i < request->n_grants; i++) {
        texts[i] = made[i].text;
        r = voucher_make(&key, request->tenant, request->sandbox_id, request->grants[i], clock_unix_ms(), &made[i],
                         err);
    }
    Bus__Vouchers reply = BUS__VOUCHERS__INIT;
    reply.vouchers = texts;
    reply.n_vouchers = request->n_grants;
    if (r == 0)
        bus_reply(caller, &reply.base);
    return r;
}

int voucher_check(struct store *store, const char *tenant, const struct admission *admission, struct error *err)
{
    size_t last = admission->lineage.count - 1;
    const struct member *root = &admission->lineage.members[last];
    const Bus__Grant *grant = admission->grants[last];
    uint64_t at_ms = strtoull(grant->voucher, NULL, 10);
    CLEANUP(entry_clear) struct entry key = { 0 };
    struct voucher right = { "" };
    int r = key_read(store, &key, err);
    if (r < 0 || (r = voucher_make(&key, tenant, root->sandbox_id, grant, at_ms, &right, err)) < 0)
        return r;
    /* Once a deleted sandbox's record is collected, a host could take its ID, and show its vouchers. */
    if (strlen(grant->voucher) != strlen(right.text) ||
        CRYPTO_memcmp(grant->voucher, right.text, strlen(right.text)) != 0 ||
        at_ms + LINEAGE_GRACE_MS <= root->holder->joined_at_ms)
        return error_refuse(err, ERROR_FORBIDDEN,
                            "nothing shows that the tenant made this grant: set the policy again");
    return 0;
}
