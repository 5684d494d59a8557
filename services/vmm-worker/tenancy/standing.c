#include "services/vmm-worker/tenancy/standing.h"

#include "lib/account.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/registry.pb-c.h"
#include "services/vmm-worker/lifecycle/operation.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/network/peers.h"

#include <string.h>
#include <sys/param.h>

#define CLAIM_MS 25000
#define SETTLE_MS 2000

/* It lasts as long as the process. */
struct standing {
    struct standing *next;
    struct tenant_id tenant;
    atomic_bool has_quota;
    atomic_bool has_claimed;
    Bus__Account *account; /* Under the list's lock. NULL until it is first read. */

    pthread_mutex_t lock; /* Held across a report, so that reports are in the order of the changes. */
    bool is_reported;
    Bus__Amounts reported;
    uint64_t serial;
    struct buffer spent; /* IDs, each with its NUL, whose claims the database has yet to drop. */
};

struct standings {
    pthread_mutex_t lock;
    struct standing *_Atomic first;
};

struct standings *standings_new(void)
{
    struct standings *all = malloc(sizeof(*all));
    if (all)
        *all = (struct standings){ PTHREAD_MUTEX_INITIALIZER };
    return all;
}

/* NULL without memory. */
static struct standing *standing_of(struct standings *all, const char *tenant)
{
    LOCK_SCOPE(&all->lock);
    for (struct standing *each = all->first; each; each = each->next)
        if (strcmp(each->tenant.text, tenant) == 0)
            return each;
    struct standing *standing = malloc(sizeof(*standing));
    if (!standing)
        return NULL;
    *standing = (struct standing){ all->first, .lock = PTHREAD_MUTEX_INITIALIZER };
    text_copy(standing->tenant.text, ID_SIZE, tenant);
    all->first = standing;
    return standing;
}

/* Takes the account, unless it has a later one. */
static void account_keep(struct worker *worker, struct standing *standing, Bus__Account **account)
{
    LOCK_SCOPE(&worker->standings->lock);
    Bus__Account *last = standing->account;
    if (last && last->version > (*account)->version)
        return;
    if (last && strcmp(last->allow_private, (*account)->allow_private) != 0)
        peers_resync(worker);
    standing->has_quota = !amounts_are_zero((*account)->quota);
    standing->account = *account;
    *account = last;
}

static int account_refresh(struct worker *worker, struct standing *standing, struct error *err)
{
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = standing ? account_read(worker->bus, standing->tenant.text, &account, err) : error_no_memory(err);
    if (r == 0)
        account_keep(worker, standing, &account);
    return r;
}

static int active_check(struct worker *worker, const struct standing *standing, struct error *err)
{
    LOCK_SCOPE(&worker->standings->lock);
    return standing->account ? account_check_active(standing->account->state, err) : 0;
}

static bool amounts_equal(const Bus__Amounts *a, const Bus__Amounts *b)
{
    for (size_t i = 0; i < AMOUNT_COUNT; i++)
        if (amount_get(a, i) != amount_get(b, i))
            return false;
    return true;
}

/* Here and in the next two, the standing's lock is held. */
static int spent_claims_drop(struct worker *worker, struct standing *standing, struct error *err)
{
    while (standing->spent.size > 0) {
        const char *id = (const char *)standing->spent.data;
        int r = db_drop_claims(worker->db, id, err);
        if (r < 0)
            return r;
        buffer_consume(&standing->spent, strlen(id) + 1);
    }
    buffer_clear(&standing->spent);
    return 0;
}

/* If the disk is full, the next report does it. */
static int claims_drop(struct worker *worker, struct standing *standing, const char *id, struct error *err)
{
    int r = db_drop_claims(worker->db, id, err);
    if (r < 0 && buffer_append(&standing->spent, id, strlen(id) + 1) < 0)
        return error_no_memory(err);
    return r;
}

static int report(struct worker *worker, struct standing *standing, const struct quota_claim *claim,
                  uint64_t timeout_ms, struct error *err)
{
    Bus__Amounts held, more;
    int r = spent_claims_drop(worker, standing, err);
    if (r == 0)
        r = db_claim(worker->db, claim, &held, &more, err);
    if (r < 0 || (standing->is_reported && amounts_are_zero(&more) && amounts_equal(&held, &standing->reported)))
        return r;
    if (!amounts_are_zero(&held) && (r = db_note_allotted(worker->db, claim->tenant, true, err)) < 0)
        return r;
    Bus__AllotRequest request = BUS__ALLOT_REQUEST__INIT;
    request.tenant = claim->tenant;
    request.held = &held;
    request.more = &more;
    request.serial = standing->serial = MAX(standing->serial + 1, 1000 * clock_unix_ms());
    CLEANUP(message_freep) Bus__Account *account = NULL;
    r = bus_call(worker->bus, subject_from_host(SUBJECT_REGISTRY, worker->host_name, "allot").text, &request.base,
                 &bus__account__descriptor, &account, deadline_in(timeout_ms), err);
    standing->is_reported = r == 0;
    standing->reported = held;
    if (r < 0)
        return r;
    account_keep(worker, standing, &account);
    return amounts_are_zero(&held) ? db_note_allotted(worker->db, claim->tenant, false, err) : 0;
}

int standing_claim(struct worker *worker, const struct quota_claim *claim, struct error *err)
{
    struct standing *standing = standing_of(worker->standings, claim->tenant);
    if (!standing)
        return error_no_memory(err);
    int r = 0;
    if (!standing->has_quota && claim->amounts.memory_mib > 0 && (r = account_refresh(worker, standing, err)) == 0)
        r = active_check(worker, standing, err);
    if (r < 0 || !standing->has_quota)
        return r;

    LOCK_SCOPE(&standing->lock);
    standing->has_claimed = true;
    r = report(worker, standing, claim, CLAIM_MS, err);
    if (r < 0)
        claims_drop(worker, standing, claim->id, &(struct error){ 0 });
    return r;
}

void standing_settle(struct worker *worker, const char *tenant, const char *job)
{
    struct standing *standing = standing_of(worker->standings, tenant);
    if (!standing || (!standing->has_quota && !standing->has_claimed))
        return;
    struct error err = { 0 };
    LOCK_SCOPE(&standing->lock);
    int r = claims_drop(worker, standing, job, &err);
    if (r == 0 && standing->has_quota && bus_is_connected(worker->bus))
        r = report(worker, standing, &(struct quota_claim){ tenant }, SETTLE_MS, &err);
    if (r < 0)
        log_debug("%s: cannot report what it holds yet: %s", tenant, err.message);
}

static int holdings_report(struct worker *worker, struct standing *standing, bool repeats, struct error *err)
{
    if (!standing->has_quota)
        return 0;
    LOCK_SCOPE(&standing->lock);
    standing->is_reported &= !repeats;
    return report(worker, standing, &(struct quota_claim){ standing->tenant.text }, CLAIM_MS, err);
}

void standings_doubt(struct worker *worker)
{
    for (struct standing *each = worker->standings->first; each; each = each->next) {
        LOCK_SCOPE(&each->lock);
        each->is_reported = false;
    }
}

int standings_report(struct worker *worker, struct error *err)
{
    int r = 0;
    for (struct standing *each = worker->standings->first; r == 0 && each; each = each->next)
        r = holdings_report(worker, each, false, err);
    return r;
}

static void suspend_if_tenants(struct sandbox *sandbox, void *tenant)
{
    struct error err = { 0 };
    if (strcmp(sandbox->tenant.text, tenant) != 0 || sandbox->is_away)
        return;
    Bus__Sandbox__State state = sandbox_state(sandbox);
    if (state == BUS__SANDBOX__STATE__SUSPENDED || state == BUS__SANDBOX__STATE__STOPPED ||
        state == BUS__SANDBOX__STATE__FAILED || state == BUS__SANDBOX__STATE__DELETING)
        return;
    /* A pause needs no room on the disk, so the guest stops even if the suspend fails. */
    int r = state == BUS__SANDBOX__STATE__RUNNING
                ? operation_accept_automatic(sandbox, BUS__OPERATION__ACTION__PAUSE, &err)
                : 0;
    if (r < 0 || operation_accept_automatic(sandbox, BUS__OPERATION__ACTION__SUSPEND, &err) < 0)
        log_warn("%s: cannot suspend it for its tenant yet: %s", sandbox->id.text, err.message);
    runner_kick(sandbox);
}

int standing_review(struct worker *worker, const char *tenant, struct error *err)
{
    struct standing *standing = standing_of(worker->standings, tenant);
    int r = account_refresh(worker, standing, err);
    if (r < 0)
        return r;
    if (active_check(worker, standing, &(struct error){ 0 }) < 0)
        registry_visit(worker->registry, suspend_if_tenants, (char *)tenant);
    return holdings_report(worker, standing, true, err);
}

static bool ranges_copy(struct worker *worker, const struct standing *standing, struct buffer *out)
{
    LOCK_SCOPE(&worker->standings->lock);
    return standing && standing->account && buffer_printf(out, "%s", standing->account->allow_private) == 0;
}

int standing_ranges(struct worker *worker, const char *tenant, struct buffer *out, struct error *err)
{
    struct standing *standing = standing_of(worker->standings, tenant);
    if (ranges_copy(worker, standing, out))
        return 0;
    int r = account_refresh(worker, standing, err);
    return r < 0 || ranges_copy(worker, standing, out) ? r : error_no_memory(err);
}
