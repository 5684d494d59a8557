/* KV, on behalf of the hosts of a locked pool. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "proto/registry.pb-c.h"
#include "services/scheduler/registry/registry.h"
#include "services/scheduler/registry/rights.h"

#include <string.h>

static struct petition petition_of(const struct registry *registry, const struct bus_caller *caller,
                                   const Bus__RecordRequest *request)
{
    return (struct petition){ registry->bus, caller->host, request->bucket, request->key };
}

int handle_record_get(void *registry, const struct bus_caller *caller, const void *request, struct error *err)
{
    struct petition petition = petition_of(registry, caller, request);
    Bus__RecordReply reply = BUS__RECORD_REPLY__INIT;
    CLEANUP(packed_clear) ProtobufCBinaryData value = { 0 };
    int r = rights_check_key(&petition, err);
    if (r == 0)
        r = bucket_get_packed(petition.bus, petition.bucket, petition.key, &value, &reply.revision, err);
    if (r == 0)
        r = rights_censor(&petition, &value, err);
    if (r < 0 && r != -ENOENT)
        return r;
    reply.is_absent = r < 0;
    reply.value = value;
    bus_reply(caller, &reply.base);
    return 0;
}

/* The write is tied to the revision that was judged. */
static int write_once(const struct petition *petition, const Bus__RecordRequest *request, Bus__RecordReply *reply,
                      struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData present = { 0 };
    struct bucket_write write = { request->value, request->deletes, .is_conditional = true, .is_exact = true };
    int r = bucket_get_packed(petition->bus, petition->bucket, petition->key, &present, &write.revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    bool is_present = r == 0;
    bool is_done = write.deletes ? !is_present
                                 : is_present && present.len > 0 && present.len == write.value.len &&
                                       memcmp(present.data, write.value.data, present.len) == 0;
    uint64_t revision = is_present || request->is_exact ? write.revision : 0;
    /* A request that was sent again finds its own first attempt in the way. */
    if (request->is_conditional && request->revision != revision) {
        reply->has_lost_race = !is_done;
        return 0;
    }
    r = rights_check_write(petition, is_present ? &present : NULL, write.deletes ? NULL : &write.value, err);
    if (r < 0 || (write.deletes && is_done))
        return r;
    return bucket_write(petition->bus, petition->bucket, petition->key, &write, err);
}

int handle_record_write(void *registry, const struct bus_caller *caller, const void *request, struct error *err)
{
    struct petition petition = petition_of(registry, caller, request);
    int r = rights_check_key(&petition, err);
    if (r < 0)
        return r;
    Bus__RecordReply reply = BUS__RECORD_REPLY__INIT;
    unsigned races = 0;
    do
        r = write_once(&petition, request, &reply, err);
    while (bucket_lost_race(&r, &races, err));
    if (r == 0)
        bus_reply(caller, &reply.base);
    return r;
}

int handle_record_compact(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    static pthread_mutex_t compacting = PTHREAD_MUTEX_INITIALIZER;
    const struct registry *registry = context;
    const Bus__RecordRequest *request = message;
    if (request->bucket != BUCKET_SANDBOXES && request->bucket != BUCKET_OWNERS && request->bucket != BUCKET_SNAPSHOTS)
        return error_refuse(err, ERROR_FORBIDDEN, "a host may not compact that bucket");
    /* It takes a while, nothing waits for its result, and one pass serves all who ask meanwhile. */
    bus_reply(caller, NULL);
    if (pthread_mutex_trylock(&compacting) != 0)
        return 0;
    if (bucket_compact(registry->bus, BUCKET_SANDBOXES, err) < 0 ||
        bucket_compact(registry->bus, BUCKET_OWNERS, err) < 0 ||
        bucket_compact(registry->bus, BUCKET_SNAPSHOTS, err) < 0)
        log_warn("%s", err->message);
    pthread_mutex_unlock(&compacting);
    return 0;
}
