#include "services/credbroker/ownership.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "proto/scheduler.pb-c.h"

#include <string.h>

/* A fork may run before its worker has published it, and a bus that has lost its store is told again. */
#define PUBLICATION_MS 2000
#define POLL_MS 20

static int owner_read(struct bus *bus, const char *sandbox_id, Bus__Owner **out, struct error *err)
{
    return bucket_get(bus, BUCKET_OWNERS, sandbox_id, &bus__owner__descriptor, out, NULL, err);
}

int ownership_check(struct bus *bus, const char *sandbox_id, const char *host, uint64_t generation, struct error *err)
{
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    struct deadline deadline = deadline_in(PUBLICATION_MS);
    int r;
    while ((r = owner_read(bus, sandbox_id, &owner, err)) == -ENOENT) {
        if (deadline_passed(deadline))
            return error_refuse(err, ERROR_UNAVAILABLE, "no host is known to own the sandbox");
        deadline_sleep(deadline_in(POLL_MS));
    }
    if (r == 0 && (!*host || strcmp(owner->host, host) != 0 || owner->generation != generation))
        return error_refuse(err, ERROR_FORBIDDEN, "this host does not own the sandbox");
    return r;
}

int ownership_check_latest(struct bus *bus, const char *sandbox_id, uint64_t generation, struct error *err)
{
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = owner_read(bus, sandbox_id, &owner, err);
    if (r == 0 && owner->generation > generation)
        return error_refuse(err, ERROR_MOVED, "the sandbox has moved to another host");
    return r == -ENOENT ? 0 : r;
}

static int caller_check(const struct bus_caller *caller, const char *sandbox_id, bool may_be_gone, struct error *err)
{
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = *caller->host ? owner_read(caller->bus, sandbox_id, &owner, err) : 0;
    if (owner && strcmp(owner->host, caller->host) != 0 && !(may_be_gone && !*owner->host))
        return error_refuse(err, ERROR_FORBIDDEN, "this host does not own the sandbox");
    return r == -ENOENT ? 0 : r;
}

int ownership_check_caller(const struct bus_caller *caller, const char *sandbox_id, struct error *err)
{
    return caller_check(caller, sandbox_id, false, err);
}

int ownership_check_deleter(const struct bus_caller *caller, const char *sandbox_id, struct error *err)
{
    return caller_check(caller, sandbox_id, true, err);
}
