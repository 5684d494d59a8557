#include "cli/pool/permissions.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"

#include <string.h>

#define IN(name) (1U << BUCKET_##name)
#define SUBJECTS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* In a subject, @ stands for the host's name, or for a bucket's. */
static const struct permissions {
    const char *user;
    const char *const *publishes, *const *never_publishes, *const *hears;
    unsigned reads, watches, writes, compacts;
} table[] = {
    {
        BUS_USER_API,
        SUBJECTS("worker.*.>", "depot.*.>", "scheduler.*", "failover.*", "broker.*"),
        SUBJECTS("broker.lease", "broker.data_key", "broker.grants_set", "broker.grants_get", "broker.master_rotate",
                 "worker.*.binding", "worker.*.audit_add"),
        SUBJECTS("_INBOX.api.>"),
        .reads = IN(OPERATIONS) | IN(SESSIONS) | IN(DEPOTS) | IN(IDEMPOTENCY) | IN(ALLOTMENTS) | IN(USAGE),
        .watches = IN(SANDBOXES) | IN(SNAPSHOTS) | IN(HOSTS) | IN(KEYS) | IN(TENANTS),
        .writes = IN(IDEMPOTENCY),
    },
    {
        BUS_USER_SCHEDULER,
        SUBJECTS("_INBOX.>", "worker.*.*", "hello.scheduler", "hello.failover", "hello.registry"),
        SUBJECTS("worker.*.guest", "worker.*.binding"),
        SUBJECTS("_INBOX.scheduler.>", "scheduler.>", "failover.>", "registry.>"),
        .reads = IN(OPERATIONS) | IN(SESSIONS) | IN(SNAPSHOTS) | IN(DEPOTS) | IN(TENANTS) | IN(ALLOTMENTS) | IN(USAGE) |
                 IN(BROKER),
        .watches = IN(HOSTS) | IN(OWNERS) | IN(LEASES) | IN(SANDBOXES) | IN(SNAPSHOTS),
        .writes = IN(HOSTS) | IN(OWNERS) | IN(LEASES) | IN(SANDBOXES) | IN(OPERATIONS) | IN(SESSIONS) | IN(SNAPSHOTS) |
                  IN(DEPOTS) | IN(ALLOTMENTS) | IN(USAGE),
        .compacts = IN(OWNERS) | IN(SANDBOXES) | IN(SNAPSHOTS),
    },
    {
        BUS_USER_BROKER,
        SUBJECTS("_INBOX.>", "hello.broker", "registry.addresses"),
        NULL,
        SUBJECTS("_INBOX.broker.>", "broker.>"),
        .reads = IN(OWNERS) | IN(KEYS) | IN(TENANTS),
        .watches = IN(BROKER) | IN(RATES),
        .writes = IN(BROKER) | IN(RATES) | IN(KEYS) | IN(TENANTS),
        .compacts = IN(BROKER) | IN(RATES),
    },
    /* No JetStream at all: it would send its answers to any subject that the host named. */
    {
        BUS_USER_HOST,
        SUBJECTS("_INBOX.>", "worker.@.>", "gateway.@.>", "broker.from.@.*", "registry.from.@.*", "hello.worker.@",
                 "hello.gateway.@", "hello.depot.@"),
        NULL,
        SUBJECTS("_INBOX.host.@.>", "worker.@.>", "gateway.@.>", "depot.@.>"),
    },
};

static bool subjects_add(json_t *list, const char *const *subjects, const char *name)
{
    for (; subjects && *subjects; subjects++) {
        const char *mark = strchr(*subjects, '@');
        json_t *subject = mark ? json_sprintf("%.*s%s%s", (int)(mark - *subjects), *subjects, name, mark + 1)
                               : json_string(*subjects);
        if (json_array_append_new(list, subject) < 0)
            return false;
    }
    return true;
}

/* Whichever service comes first makes all the buckets. */
static bool buckets_add(json_t *list, const struct permissions *permissions)
{
    const struct {
        unsigned buckets;
        const char *const *subjects;
    } uses[] = {
        { ~0U, SUBJECTS("$JS.API.STREAM.INFO.KV_@", "$JS.API.STREAM.CREATE.KV_@") },
        { permissions->reads | permissions->watches, SUBJECTS("$JS.API.STREAM.MSG.GET.KV_@") },
        { permissions->watches, SUBJECTS("$JS.API.CONSUMER.*.KV_@", "$JS.API.CONSUMER.*.KV_@.>", "$JS.FC.KV_@.>") },
        { permissions->writes, SUBJECTS("$KV.@.*") },
        { permissions->compacts, SUBJECTS("$JS.API.STREAM.PURGE.KV_@", "$JS.API.STREAM.MSG.DELETE.KV_@") },
    };
    bool is_added = subjects_add(list, SUBJECTS("$JS.API.INFO", "$JS.API.STREAM.NAMES"), "");
    for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
        for (enum bucket_name bucket = 0; is_added && bucket < BUCKET_COUNT; bucket++)
            is_added =
                !(uses[i].buckets & 1U << bucket) || subjects_add(list, uses[i].subjects, bucket_name_of(bucket));
    return is_added;
}

json_t *permissions_of(const char *user, const char *host)
{
    json_auto_t *allowed = json_array();
    json_auto_t *denied = json_array();
    json_auto_t *heard = json_array();
    for (const struct permissions *row = table; row < table + ARRAY_SIZE(table); row++)
        if (strcmp(row->user, user) == 0 &&
            !(subjects_add(allowed, row->publishes, host) && subjects_add(denied, row->never_publishes, host) &&
              subjects_add(heard, row->hears, host) && subjects_add(heard, SUBJECTS("hello.>"), host) &&
              (!row->reads || buckets_add(allowed, row))))
            return NULL;
    /* To NATS an empty list allows everything. */
    bool is_limited = json_array_size(allowed) > 0;
    return json_pack("{s{sO* sO*} s{sO*} si si si}", "pub", "allow", is_limited ? allowed : NULL, "deny",
                     json_array_size(denied) ? denied : NULL, "sub", "allow", is_limited ? heard : NULL, "subs", -1,
                     "data", -1, "payload", -1);
}
