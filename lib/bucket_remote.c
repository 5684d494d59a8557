/* The buckets as a host of a locked pool has them. It may not use JetStream, so it asks a scheduler's registry. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "proto/registry.pb-c.h"

/* The registry's own call may wait out an election. */
#define CALL_MS 30000

static int ask(struct bus *bus, const char *method, enum bucket_name bucket, const char *key,
               Bus__RecordRequest *request, Bus__RecordReply **out, struct error *err)
{
    request->bucket = bucket;
    request->key = key;
    int r = bus_call(bus, subject_from_host(SUBJECT_REGISTRY, bus->host, method).text, &request->base,
                     &bus__record_reply__descriptor, out, deadline_in(CALL_MS), err);
    if (r < 0 && err->kind == ERROR_TIMEOUT)
        err->kind = ERROR_UNAVAILABLE;
    /* No other failure may look like an absent key, or a lost race. */
    return r < 0 ? -EIO : 0;
}

int remote_get(struct bus *bus, enum bucket_name bucket, const char *key, ProtobufCBinaryData *out, uint64_t *revision,
               struct error *err)
{
    CLEANUP(message_freep) Bus__RecordReply *reply = NULL;
    int r = ask(bus, "get", bucket, key, &(Bus__RecordRequest)BUS__RECORD_REQUEST__INIT, &reply, err);
    if (r < 0)
        return r;
    *revision = reply->revision;
    if (reply->is_absent)
        return error_refuse(err, ERROR_NOT_FOUND, "%s was not found", key);
    *out = reply->value;
    reply->value = (ProtobufCBinaryData){ 0 };
    return 0;
}

static int write_at(struct bus *bus, enum bucket_name bucket, const char *key, const struct bucket_write *write,
                    uint64_t revision, struct error *err)
{
    Bus__RecordRequest request = BUS__RECORD_REQUEST__INIT;
    request.value = write->value;
    request.deletes = write->deletes;
    request.is_conditional = request.is_exact = true;
    request.revision = revision;
    CLEANUP(message_freep) Bus__RecordReply *reply = NULL;
    int r = ask(bus, "write", bucket, key, &request, &reply, err);
    return r == 0 && reply->has_lost_race ? bucket_refuse_race(key, err) : r;
}

/* A request that meets silence is sent again, and a slow scheduler may get to its copy after this host's next write.
 * So every write names the one that it replaces, and a late copy changes nothing. */
int remote_write(struct bus *bus, enum bucket_name bucket, const char *key, const struct bucket_write *write,
                 struct error *err)
{
    if (write->is_conditional && (write->revision != 0 || write->is_exact))
        return write_at(bus, bucket, key, write, write->revision, err);
    int r;
    unsigned races = 0;
    do {
        CLEANUP(packed_clear) ProtobufCBinaryData present = { 0 };
        uint64_t revision = 0;
        r = remote_get(bus, bucket, key, &present, &revision, err);
        if (r == 0 && write->is_conditional)
            return bucket_refuse_race(key, err);
        if (r == 0 || r == -ENOENT)
            r = write_at(bus, bucket, key, write, revision, err);
    } while (bucket_lost_race(&r, &races, err));
    return r;
}

int remote_compact(struct bus *bus, enum bucket_name bucket, struct error *err)
{
    return ask(bus, "compact", bucket, "", &(Bus__RecordRequest)BUS__RECORD_REQUEST__INIT, NULL, err);
}
