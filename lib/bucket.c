#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"

#include <string.h>

#define WAIT_MS 5000
#define CLUSTER_WAIT_MS 2000
#define BRIEF_WAIT_MS 250
#define CLUSTER_REPLICAS 3
/* Two in a row: the first vote may be split. */
#define ELECTION_MS 20000
#define HOUR_NS (INT64_C(3600) * 1000 * 1000 * 1000)
#define RACES_MAX 100
/* A cluster of nats-server 2.11 or later judges no swap while another write of its key is under way. cnats 3.4 has no
 * name for that refusal. */
#define KEY_BUSY ((jsErrCode)10164)

static const struct {
    const char *name;
    int64_t life_ns; /* Since a key's last write; 0 is for ever. */
} layouts[BUCKET_COUNT] = {
    [BUCKET_HOSTS] = { "hosts" },
    [BUCKET_OWNERS] = { "owners" },
    [BUCKET_SANDBOXES] = { "sandboxes" },
    [BUCKET_OPERATIONS] = { "operations", 48 * HOUR_NS },
    [BUCKET_SESSIONS] = { "sessions", 48 * HOUR_NS },
    [BUCKET_SNAPSHOTS] = { "snapshots" },
    [BUCKET_KEYS] = { "keys" },
    [BUCKET_IDEMPOTENCY] = { "idempotency", 24 * HOUR_NS },
    [BUCKET_LEASES] = { "leases" },
    [BUCKET_BROKER] = { "broker" },
    [BUCKET_RATES] = { "rates" },
    [BUCKET_DEPOTS] = { "depots" },
    [BUCKET_TENANTS] = { "tenants" },
    [BUCKET_ALLOTMENTS] = { "allotments" },
    [BUCKET_USAGE] = { "usage", 24 * HOUR_NS *USAGE_KEPT_DAYS },
};

const char *bucket_name_of(enum bucket_name bucket)
{
    return layouts[bucket].name;
}

struct bucket_address bucket_address_of(enum bucket_name bucket, const char *key)
{
    struct bucket_address address;
    text_format(address.stream, sizeof(address.stream), "KV_%s", layouts[bucket].name);
    text_format(address.subject, sizeof(address.subject), "$KV.%s.%s", layouts[bucket].name, key);
    return address;
}

const char *bucket_key_of(enum bucket_name bucket, natsMsg *entry)
{
    return natsMsg_GetSubject(entry) + strlen("$KV..") + strlen(layouts[bucket].name);
}

/* A key becomes part of a subject, where a wildcard or a space would change the meaning. */
static int key_check(const char *key, struct error *err)
{
    size_t size = strspn(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");
    if (size == 0 || size >= BUCKET_KEY_SIZE || key[size])
        return error_refuse(err, ERROR_INVALID, "\"%s\" cannot be a key of a bucket", key);
    return 0;
}

static int bucket_error(enum bucket_name bucket, natsStatus status, struct error *err)
{
    return error_refuse(err, ERROR_UNAVAILABLE, "the bus did not serve the %s bucket: %s", layouts[bucket].name,
                        natsStatus_GetText(status));
}

/* The server's own words, which are this thread's last error, name its files. */
static int refuse_unstored(enum bucket_name bucket, struct error *err)
{
    const char *cause = nats_GetLastError(NULL);
    return error_refuse(err, ERROR_UNAVAILABLE, "the bus cannot store in the %s bucket: %s", layouts[bucket].name,
                        cause && strstr(cause, "no space") ? "no space left on its disk" : "see its log");
}

/* As js_CreateKeyValue(), but that forbids deleting a message, which marker_remove() needs. */
static natsStatus bucket_create(struct bus *bus, enum bucket_name bucket)
{
    struct bucket_address address = bucket_address_of(bucket, ">");
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = address.stream;
    config.Subjects = (const char *[]){ address.subject };
    config.SubjectsLen = 1;
    config.MaxMsgsPerSubject = 1;
    config.MaxAge = layouts[bucket].life_ns;
    config.Replicas = bus->is_cluster ? CLUSTER_REPLICAS : 1;
    config.Discard = js_DiscardNew;
    config.AllowRollup = config.AllowDirect = true;
    return js_AddStream(NULL, bus->jetstream, &config, NULL, NULL);
}

static natsStatus bucket_ensure(struct bus *bus, enum bucket_name bucket)
{
    jsStreamInfo *info = NULL;
    natsStatus status = js_GetStreamInfo(&info, bus->jetstream, bucket_address_of(bucket, "").stream, NULL, NULL);
    jsStreamInfo_Destroy(info);
    return status == NATS_NOT_FOUND ? bucket_create(bus, bucket) : status;
}

/* An attempt that finds the server away, or not ready yet, or its key busy, has changed nothing and is made again. On a
 * cluster so is one that meets an election, though that may have been carried out. */
struct attempt {
    struct bus *bus;
    enum bucket_name bucket;
    jsOptions options;
    natsStatus status;
    jsErrCode code;
    bool is_only;
    bool is_repeat;
    bool is_in_doubt; /* An earlier one got no answer. */
    struct absence absence, election;
};

static struct attempt attempt_first(struct bus *bus, enum bucket_name bucket)
{
    struct attempt attempt = { .bus = bus, .bucket = bucket, .election.limit_ms = ELECTION_MS };
    jsOptions_Init(&attempt.options);
    attempt.options.Wait = bus->is_cluster ? CLUSTER_WAIT_MS : WAIT_MS;
    return attempt;
}

static bool attempt_met_election(const struct attempt *attempt)
{
    switch (attempt->code) {
    case JSClusterNotAvailErr:
    case JSClusterNotLeaderErr:
    case JSStreamOfflineErr:
    case JSStreamNotFoundErr: /* From a server that has not caught up. */
        return true;
    default:
        return attempt->status == NATS_TIMEOUT || attempt->status == NATS_NO_RESPONDERS;
    }
}

static bool attempt_outwait(struct attempt *attempt)
{
    /* The write that is under way may be waiting for an election. */
    if (attempt->code == KEY_BUSY)
        return absence_outwait(&attempt->election);
    if (attempt->bus->is_cluster && attempt_met_election(attempt)) {
        attempt->is_in_doubt |= attempt->status != NATS_NO_RESPONDERS;
        /* The whole cluster may have come back without its store. */
        if (attempt->code == JSStreamNotFoundErr)
            bucket_ensure(attempt->bus, attempt->bucket);
        return absence_outwait(&attempt->election);
    }
    bool is_away = attempt->status == NATS_CONNECTION_DISCONNECTED || attempt->status == NATS_NO_RESPONDERS;
    return is_away && absence_outwait(&attempt->absence);
}

static bool attempt_next(struct attempt *attempt)
{
    for (;;) {
        if (attempt->is_repeat && (attempt->is_only || !attempt_outwait(attempt)))
            return false;
        attempt->is_repeat = true;
        attempt->code = 0;
        if (bus_is_connected(attempt->bus))
            return true;
        attempt->status = NATS_CONNECTION_DISCONNECTED;
    }
}

/* The server may have come back without its store. */
static void buckets_restore(void *bus)
{
    for (enum bucket_name bucket = 0; bucket < BUCKET_COUNT; bucket++)
        bucket_ensure(bus, bucket);
}

int buckets_open(struct bus *bus, struct deadline deadline, struct error *err)
{
    if (bus->host)
        return 0;
    jsOptions options;
    jsOptions_Init(&options);
    options.Wait = WAIT_MS;
    if (natsConnection_JetStream(&bus->jetstream, bus->connection, &options) != NATS_OK)
        return error_no_memory(err);

    for (enum bucket_name bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        natsStatus status;
        /* Services race to make the buckets, and the loser may see an error. */
        while ((status = bucket_ensure(bus, bucket)) != NATS_OK) {
            if (deadline_passed(deadline))
                return bucket_error(bucket, status, err);
            deadline_sleep(deadline_in(20));
        }
    }
    /* On a cluster a reconnection comes with an election, which would hold up the other listeners. */
    if (!bus->is_cluster)
        bus_on_reconnect(bus, buckets_restore, bus);
    else if (jetstream_is_unfit_for_cluster(bus))
        log_warn("a cluster of nats-servers older than 2.12 can lose acknowledged writes: "
                 "upgrade the bus, as docs/fleet.md describes");
    return 0;
}

/* `out` is NULL for an absent key. `sequence` is then that of the deletion's marker, or 0. */
static int last_write_by(struct attempt attempt, const char *key, natsMsg **out, uint64_t *sequence, struct error *err)
{
    int r = key_check(key, err);
    if (r < 0)
        return r;
    struct bucket_address address = bucket_address_of(attempt.bucket, key);
    CLEANUP(nats_message_freep) natsMsg *message = NULL;
    while (attempt_next(&attempt))
        attempt.status = js_GetLastMsg(&message, attempt.bus->jetstream, address.stream, address.subject,
                                       &attempt.options, &attempt.code);
    if (attempt.status != NATS_OK && attempt.code != JSNoMessageFoundErr)
        return bucket_error(attempt.bucket, attempt.status, err);

    *sequence = message ? natsMsg_GetSequence(message) : 0;
    *out = message && !nats_message_is_marker(message) ? TAKE(message) : NULL;
    return 0;
}

static int last_write(struct bus *bus, enum bucket_name bucket, const char *key, natsMsg **out, uint64_t *sequence,
                      struct error *err)
{
    return last_write_by(attempt_first(bus, bucket), key, out, sequence, err);
}

static int value_read(struct attempt attempt, const char *key, ProtobufCBinaryData *out, uint64_t *revision,
                      struct error *err)
{
    CLEANUP(nats_message_freep) natsMsg *message = NULL;
    int r = last_write_by(attempt, key, &message, revision, err);
    if (r < 0)
        return r;
    if (!message)
        return error_refuse(err, ERROR_NOT_FOUND, "%s was not found", key);
    size_t size = (size_t)natsMsg_GetDataLength(message);
    uint8_t *copy = malloc(size + 1);
    if (!copy)
        return error_no_memory(err);
    *out = (ProtobufCBinaryData){ size, size ? memcpy(copy, natsMsg_GetData(message), size) : copy };
    return 0;
}

static int value_unpack(enum bucket_name bucket, const char *key, ProtobufCBinaryData packed,
                        const ProtobufCMessageDescriptor *type, void *out, struct error *err)
{
    void *value = protobuf_c_message_unpack(type, NULL, packed.len, packed.data);
    if (!value)
        return error_set(err, -EBADMSG, "the record of %s in the %s bucket is damaged", key, layouts[bucket].name);
    *(void **)out = value;
    return 0;
}

int bucket_get_packed(struct bus *bus, enum bucket_name bucket, const char *key, ProtobufCBinaryData *out,
                      uint64_t *revision, struct error *err)
{
    return bus->host ? remote_get(bus, bucket, key, out, revision, err)
                     : value_read(attempt_first(bus, bucket), key, out, revision, err);
}

int bucket_get(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessageDescriptor *type,
               void *out, uint64_t *revision, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    uint64_t found = 0;
    int r = bucket_get_packed(bus, bucket, key, &packed, &found, err);
    if (r == 0 && revision)
        *revision = found;
    return r < 0 ? r : value_unpack(bucket, key, packed, type, out, err);
}

int bucket_get_briefly(struct bus *bus, enum bucket_name bucket, const char *key,
                       const ProtobufCMessageDescriptor *type, void *out, struct error *err)
{
    struct attempt attempt = attempt_first(bus, bucket);
    attempt.is_only = true;
    attempt.options.Wait = BRIEF_WAIT_MS;
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    int r = value_read(attempt, key, &packed, &(uint64_t){ 0 }, err);
    return r < 0 ? r : value_unpack(bucket, key, packed, type, out, err);
}

int bucket_refuse_race(const char *key, struct error *err)
{
    error_format(err, ERROR_CONFLICT, 0, "another writer has changed %s", key);
    return -EEXIST;
}

/* A swap that was made again, for want of an answer, is refused if the first was carried out. */
static bool is_written(struct bus *bus, enum bucket_name bucket, const char *key, natsMsg *write, bool deletes)
{
    CLEANUP(nats_message_freep) natsMsg *present = NULL;
    uint64_t sequence = 0;
    if (last_write(bus, bucket, key, &present, &sequence, &(struct error){ 0 }) < 0)
        return false;
    if (deletes || !present)
        return deletes && !present;
    int size = natsMsg_GetDataLength(write);
    return natsMsg_GetDataLength(present) == size &&
           memcmp(natsMsg_GetData(present), natsMsg_GetData(write), (size_t)size) == 0;
}

static int write_once(struct bus *bus, enum bucket_name bucket, const char *key, const struct bucket_write *write,
                      struct error *err)
{
    int r = key_check(key, err);
    if (r < 0)
        return r;
    CLEANUP(nats_message_freep) natsMsg *message = NULL;
    if (natsMsg_Create(&message, bucket_address_of(bucket, key).subject, NULL, (const char *)write->value.data,
                       (int)write->value.len) != NATS_OK ||
        (write->deletes && natsMsgHeader_Set(message, BUCKET_OPERATION_HEADER, "DEL") != NATS_OK))
        return error_no_memory(err);

    struct attempt attempt = attempt_first(bus, bucket);
    jsPubOptions options = { .MaxWait = attempt.options.Wait,
                             .ExpectLastSubjectSeq = write->is_conditional ? write->revision : 0,
                             .ExpectNoMessage = write->is_conditional && write->revision == 0 };
    while (attempt_next(&attempt))
        attempt.status = js_PublishMsg(NULL, bus->jetstream, message, &options, &attempt.code);
    if (attempt.code == JSStreamStoreFailedErr)
        return refuse_unstored(bucket, err);
    if (attempt.code != JSStreamWrongLastSequenceErr)
        return attempt.status == NATS_OK ? 0 : bucket_error(bucket, attempt.status, err);
    if (attempt.is_in_doubt && is_written(bus, bucket, key, message, write->deletes))
        return 0;
    return bucket_refuse_race(key, err);
}

int bucket_write(struct bus *bus, enum bucket_name bucket, const char *key, const struct bucket_write *write,
                 struct error *err)
{
    if (bus->host)
        return remote_write(bus, bucket, key, write, err);
    int r = write_once(bus, bucket, key, write, err);
    if (r != -EEXIST || write->revision != 0 || write->is_exact)
        return r;

    /* What stands in the way may be only the marker of a deletion. */
    struct bucket_write again = *write;
    CLEANUP(nats_message_freep) natsMsg *present = NULL;
    r = last_write(bus, bucket, key, &present, &again.revision, err);
    if (r < 0)
        return r;
    return present ? -EEXIST : write_once(bus, bucket, key, &again, err);
}

int bucket_put_packed(struct bus *bus, enum bucket_name bucket, const char *key, const void *value, size_t size,
                      struct error *err)
{
    return bucket_write(bus, bucket, key, &(struct bucket_write){ { size, (uint8_t *)value } }, err);
}

static int write_message(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
                         struct bucket_write write, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(value, &packed) < 0)
        return error_no_memory(err);
    write.value = packed;
    return bucket_write(bus, bucket, key, &write, err);
}

int bucket_put(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
               struct error *err)
{
    return write_message(bus, bucket, key, value, (struct bucket_write){ 0 }, err);
}

int bucket_swap(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
                uint64_t revision, struct error *err)
{
    bool is_exact = revision == BUCKET_UNWRITTEN;
    struct bucket_write write = { .is_conditional = true, .revision = is_exact ? 0 : revision, .is_exact = is_exact };
    return write_message(bus, bucket, key, value, write, err);
}

bool bucket_lost_race(int *r, unsigned *races, struct error *err)
{
    if (*r != -EEXIST)
        return false;
    if (++*races == RACES_MAX) {
        *r = error_refuse(err, ERROR_UNAVAILABLE, "too many others are changing the same record");
        return false;
    }
    /* So that those who collided do not collide again. */
    deadline_sleep(deadline_in(random_u64() % *races));
    return true;
}

int bucket_delete(struct bus *bus, enum bucket_name bucket, const char *key, struct error *err)
{
    return bucket_delete_at(bus, bucket, key, 0, err);
}

int bucket_delete_at(struct bus *bus, enum bucket_name bucket, const char *key, uint64_t revision, struct error *err)
{
    struct bucket_write write = { .deletes = true, .is_conditional = revision != 0, .revision = revision };
    return bucket_write(bus, bucket, key, &write, err);
}

int bucket_last_sequence(struct bus *bus, enum bucket_name bucket, uint64_t *out, struct error *err)
{
    struct bucket_address address = bucket_address_of(bucket, "");
    jsStreamInfo *info = NULL;
    struct attempt attempt = attempt_first(bus, bucket);
    while (attempt_next(&attempt))
        attempt.status = js_GetStreamInfo(&info, bus->jetstream, address.stream, &attempt.options, &attempt.code);
    if (!info)
        return bucket_error(bucket, attempt.status, err);
    *out = info->State.LastSeq;
    jsStreamInfo_Destroy(info);
    return 0;
}

bool bucket_may_hold(struct bus *bus, enum bucket_name bucket, uint64_t sequence)
{
    struct bucket_address address = bucket_address_of(bucket, "");
    CLEANUP(nats_message_freep) natsMsg *message = NULL;
    struct attempt attempt = attempt_first(bus, bucket);
    while (attempt_next(&attempt))
        attempt.status = js_GetMsg(&message, bus->jetstream, address.stream, sequence, &attempt.options, &attempt.code);
    return attempt.code != JSNoMessageFoundErr;
}
