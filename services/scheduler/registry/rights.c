#include "services/scheduler/registry/rights.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "proto/records.pb-c.h"
#include "proto/scheduler.pb-c.h"
#include "proto/template.pb-c.h"
#include "proto/tenant.pb-c.h"

#include <string.h>

static bool is_own(const struct petition *petition, const char *host)
{
    return strcmp(host, petition->host) == 0;
}

enum tenure { TENURE_OTHERS, TENURE_OWN, TENURE_NOBODYS };

/* Returns one of those, or a negative errno. */
static int tenure_of(const struct petition *petition, const char *sandbox_id, struct error *err)
{
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = bucket_get(petition->bus, BUCKET_OWNERS, sandbox_id, &bus__owner__descriptor, &owner, NULL, err);
    if (r < 0)
        return r == -ENOENT ? TENURE_NOBODYS : r;
    return is_own(petition, owner->host) ? TENURE_OWN : *owner->host ? TENURE_OTHERS : TENURE_NOBODYS;
}

/* Each of these returns 1 if the write is allowed, 0 if not, or a negative errno. A record may be NULL, but not both.
 */
typedef int judge_fn(const struct petition *petition, const void *present, const void *next, struct error *err);

static int judge_report(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    (void)present, (void)err;
    return !next || is_own(petition, ((const Bus__Host *)next)->name);
}

static int judge_lease(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    (void)petition, (void)present, (void)err;
    return next != NULL;
}

/* A host may give up what it owns, or name itself for what is nobody's: a fork's child, or what the bus has lost. */
static int judge_owner(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    const Bus__Owner *old = present, *wanted = next;
    /* A move makes a scheduler call other hosts, so only a scheduler may write one. */
    if (wanted && wanted->move && !(old && old->move && message_equal(&old->move->base, &wanted->move->base)))
        return 0;
    if (old)
        return is_own(petition, old->host) && (!wanted || (wanted->generation == old->generation &&
                                                           (!*wanted->host || is_own(petition, wanted->host))));
    CLEANUP(message_freep) Bus__Sandbox *sandbox = NULL;
    int r = bucket_get(petition->bus, BUCKET_SANDBOXES, petition->key, &bus__sandbox__descriptor, &sandbox, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    return wanted && is_own(petition, wanted->host) && (!sandbox || is_own(petition, sandbox->host));
}

static int judge_sandbox(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    const Bus__Sandbox *old = present, *wanted = next;
    if (wanted && (!is_own(petition, wanted->host) || strcmp(wanted->id, petition->key) != 0 ||
                   (old && strcmp(old->tenant, wanted->tenant) != 0)))
        return 0;
    int tenure = tenure_of(petition, petition->key, err);
    return tenure == TENURE_NOBODYS ? !old || is_own(petition, old->host) : tenure;
}

/* What belongs to a sandbox stays with that one, and is its owner's to write. Either ID may be NULL. */
static int judge_belonging(const struct petition *petition, const char *old_id, const char *new_id, struct error *err)
{
    if (old_id && new_id && strcmp(old_id, new_id) != 0)
        return 0;
    int tenure = tenure_of(petition, old_id ? old_id : new_id, err);
    return tenure < 0 ? tenure : tenure != TENURE_OTHERS;
}

static int judge_operation(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    const Bus__Operation *old = present, *wanted = next;
    return judge_belonging(petition, old ? old->sandbox_id : NULL, wanted ? wanted->sandbox_id : NULL, err);
}

static int judge_session(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    const Bus__SessionLocator *old = present, *wanted = next;
    return judge_belonging(petition, old ? old->sandbox_id : NULL, wanted ? wanted->sandbox_id : NULL, err);
}

/* Any host may take over what lies in the blob store, which all hosts share. */
static int judge_snapshot(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    (void)err;
    const Bus__Snapshot *old = present, *wanted = next;
    if (wanted && (!is_own(petition, wanted->host) || (old && strcmp(old->tenant, wanted->tenant) != 0)))
        return 0;
    return !old || *old->bundle || is_own(petition, old->host);
}

static int judge_depot(const struct petition *petition, const void *present, const void *next, struct error *err)
{
    (void)err;
    const Bus__Catalogue *old = present, *wanted = next;
    return wanted && is_own(petition, wanted->host) && (!old || *old->bundle || is_own(petition, old->host));
}

/* A bucket with no type is closed to hosts, and one with no judge can only be read. */
static const struct right {
    const ProtobufCMessageDescriptor *type;
    judge_fn *judge;
    bool is_by_host; /* A host has only the key of its own name. */
} rights[BUCKET_COUNT] = {
    [BUCKET_HOSTS] = { &bus__host__descriptor, judge_report, .is_by_host = true },
    [BUCKET_LEASES] = { &bus__host_lease__descriptor, judge_lease, .is_by_host = true },
    [BUCKET_OWNERS] = { &bus__owner__descriptor, judge_owner },
    [BUCKET_SANDBOXES] = { &bus__sandbox__descriptor, judge_sandbox },
    [BUCKET_OPERATIONS] = { &bus__operation__descriptor, judge_operation },
    [BUCKET_SESSIONS] = { &bus__session_locator__descriptor, judge_session },
    [BUCKET_SNAPSHOTS] = { &bus__snapshot__descriptor, judge_snapshot },
    [BUCKET_DEPOTS] = { &bus__catalogue__descriptor, judge_depot },
    [BUCKET_TENANTS] = { &bus__account__descriptor },
};

static int refuse(const struct petition *petition, struct error *err)
{
    return error_refuse(err, ERROR_FORBIDDEN, "%.128s in the %s bucket is not the business of host %s", petition->key,
                        bucket_name_of(petition->bucket), petition->host);
}

int rights_check_key(const struct petition *petition, struct error *err)
{
    if ((unsigned)petition->bucket >= BUCKET_COUNT || !name_is_valid(petition->host))
        return error_refuse(err, ERROR_INVALID, "the request names no bucket, or no host");
    /* lib/data_key.c asks whether these exist. */
    if (petition->bucket == BUCKET_BROKER &&
        (strcmp(petition->key, "master_check") == 0 || text_after(petition->key, "keyring_")))
        return 0;
    const struct right *right = &rights[petition->bucket];
    return right->type && (!right->is_by_host || is_own(petition, petition->key)) ? 0 : refuse(petition, err);
}

/* A sandbox's tokens follow from its access key. */
static int sandbox_censor(const struct petition *petition, ProtobufCBinaryData *value, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *whole = bus__sandbox__unpack(NULL, value->len, value->data);
    if (!whole)
        return error_set(err, -EBADMSG, "the record of %s is damaged", petition->key);
    int tenure = is_own(petition, whole->host) ? TENURE_OWN : tenure_of(petition, petition->key, err);
    if (tenure < 0 || tenure == TENURE_OWN)
        return tenure < 0 ? tenure : 0;

    Bus__Sandbox part = BUS__SANDBOX__INIT;
    part.format = whole->format;
    part.host = whole->host;
    part.generation = whole->generation;
    part.upload = whole->upload;
    if (part.upload)
        packed_clear(&part.upload->newer_network);
    packed_clear(value);
    return message_pack(&part.base, value) < 0 ? error_no_memory(err) : 0;
}

int rights_censor(const struct petition *petition, ProtobufCBinaryData *value, struct error *err)
{
    if (petition->bucket == BUCKET_BROKER)
        packed_clear(value);
    return petition->bucket == BUCKET_SANDBOXES ? sandbox_censor(petition, value, err) : 0;
}

int rights_check_write(const struct petition *petition, const ProtobufCBinaryData *present,
                       const ProtobufCBinaryData *next, struct error *err)
{
    const struct right *right = &rights[petition->bucket];
    if (!right->judge)
        return refuse(petition, err);
    CLEANUP(message_freep)
    void *old = present ? protobuf_c_message_unpack(right->type, NULL, present->len, present->data) : NULL;
    CLEANUP(message_freep)
    void *wanted = next ? protobuf_c_message_unpack(right->type, NULL, next->len, next->data) : NULL;
    if ((present && !old) || (next && !wanted))
        return refuse(petition, err);
    int r = old || wanted ? right->judge(petition, old, wanted, err) : 1;
    return r > 0 ? 0 : r < 0 ? r : refuse(petition, err);
}
