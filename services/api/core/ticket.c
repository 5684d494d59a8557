#include "services/api/core/ticket.h"

#include "lib/cleanup.h"
#include "lib/fair_share.h"
#include "lib/metrics.h"
#include "services/api/core/pace.h"
#include "services/api/core/wakeup.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#define EXPIRY_CHECK_MS 1000
/* What a command adds to a plain request: two more hops to its worker, and a signed record in the audit log. */
#define COMMAND_CPU_US 2600

static struct metric refusals = {
    "berth_share_refusals_total", METRIC_COUNTER, "Times that a tenant wanted more than its share of the API.", { "of" }
};

/* A tenant, or its visitors. It lasts as long as the process. */
struct party {
    struct tenant_id tenant;
    bool is_visitors;
    uint64_t request_count, held_bytes;
    struct pace pace;
};

static struct {
    pthread_mutex_t lock; /* For all here, and for the parties. */
    uint64_t unused_requests, unused_bytes;
    void *parties;
    LIST_HEAD(, ticket) with_keys;
    struct alarm_clock *expiries;
} office = { PTHREAD_MUTEX_INITIALIZER };

static _Thread_local struct ticket *current;

int tickets_start(struct ticket_limits limits, struct error *err)
{
    office.unused_requests = limits.requests;
    office.unused_bytes = limits.memory_bytes;
    pace_start(limits.cpu_percent);
    return alarm_clock_start(EXPIRY_CHECK_MS, &office.expiries, err);
}

static uint64_t thread_cpu_us(void)
{
    struct timespec used = { 0 };
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

static bool cut_if_expired(void *context)
{
    const struct ticket *ticket = context;
    if (clock_unix_ms() < ticket->key_expires_at_ms)
        return true;
    (void)shutdown(ticket->client_fd, SHUT_RDWR);
    return false;
}

void ticket_open(struct ticket *ticket, int client_fd)
{
    *ticket = (struct ticket){ client_fd, .opened_us = clock_monotonic_us(), .cpu_before_us = thread_cpu_us(),
                               .expiry = { cut_if_expired, ticket } };
    current = ticket;
}

static void unbind(struct ticket *ticket)
{
    if (!ticket->has_key)
        return;
    alarm_stop(office.expiries, &ticket->expiry);
    LOCK_SCOPE(&office.lock);
    LIST_REMOVE(ticket, link);
    ticket->has_key = false;
}

void ticket_close(struct ticket *ticket)
{
    unbind(ticket);
    current = NULL;
    struct party *party = TAKE(ticket->party);
    if (!party)
        return;
    uint64_t cpu_us = thread_cpu_us() - ticket->cpu_before_us;
    if (cpu_us > ticket->prepaid_us)
        pace_settle(&party->pace, party->tenant, cpu_us - ticket->prepaid_us);
    LOCK_SCOPE(&office.lock);
    party->request_count--;
    office.unused_requests++;
    party->held_bytes -= ticket->held_bytes;
    office.unused_bytes += ticket->held_bytes;
}

static int party_compare(const void *first, const void *second)
{
    const struct party *a = first, *b = second;
    return a->is_visitors != b->is_visitors ? a->is_visitors - b->is_visitors : strcmp(a->tenant.text, b->tenant.text);
}

/* NULL without memory. */
static struct party *party_of(const struct party *wanted)
{
    struct party **found = tfind(wanted, &office.parties, party_compare);
    if (found)
        return *found;
    CLEANUP(freep) struct party *party = malloc(sizeof(*party));
    if (party)
        *party = *wanted;
    return party && tsearch(party, &office.parties, party_compare) ? TAKE(party) : NULL;
}

static int refused(struct error *err, int code, const char *share)
{
    error_add_detail(err, "share", share);
    metric_add(&refusals, share, NULL, 1);
    return code;
}

static int take_place(const struct party *wanted, struct deadline *turn, struct error *err)
{
    LOCK_SCOPE(&office.lock);
    struct party *party = party_of(wanted);
    if (!party)
        return error_no_memory(err);
    if (!fair_share_allows(party->request_count, 1, office.unused_requests))
        return refused(err,
                       error_refuse(err, ERROR_RATE,
                                    "the tenant has %" PRIu64
                                    " requests and streams open, which is its share of this API",
                                    party->request_count),
                       "requests");
    if (!pace_book(&party->pace, party->tenant, clock_monotonic_us() - current->opened_us, turn))
        return refused(err,
                       error_refuse(err, ERROR_RATE, "the tenant's requests would wait over %d s for their turn",
                                    PACE_WAIT_MAX_MS / 1000),
                       "time");
    party->request_count++;
    office.unused_requests--;
    current->party = party;
    return 0;
}

static int await_turn(struct deadline turn, struct error *err)
{
    if (deadline_passed(turn))
        return 0;
    int r = wakeup_wait(WAKEUP_NEVER, current->client_fd, turn);
    return r == -ETIMEDOUT ? 0 : wakeup_failed(err, r);
}

int ticket_enter(struct tenant_id tenant, bool is_visitor, struct error *err)
{
    if (!current || current->party)
        return 0;
    struct deadline turn = { 0 };
    int r = take_place(&(struct party){ tenant, is_visitor }, &turn, err);
    return r < 0 ? r : await_turn(turn, err);
}

uint64_t ticket_book_command(void)
{
    struct party *party = current ? current->party : NULL;
    return party ? pace_book_more(&party->pace, party->tenant, COMMAND_CPU_US) : 0;
}

int ticket_prepay(uint64_t cpu_us, struct error *err)
{
    struct party *party = current ? current->party : NULL;
    if (!party)
        return 0;
    current->prepaid_us += cpu_us;
    return await_turn(deadline_in(pace_book_more(&party->pace, party->tenant, cpu_us)), err);
}

int ticket_hold(size_t *held_bytes, size_t wanted_bytes, struct error *err)
{
    if (!current || !current->party || wanted_bytes == *held_bytes)
        return 0;
    LOCK_SCOPE(&office.lock);
    struct party *party = current->party;
    /* It wraps round for a holding that shrinks. */
    size_t more_bytes = wanted_bytes - *held_bytes;
    if (wanted_bytes > *held_bytes && !fair_share_allows(party->held_bytes, more_bytes, office.unused_bytes))
        return refused(err,
                       error_refuse(err, ERROR_RATE,
                                    "the tenant's open requests hold %" PRIu64
                                    " MiB, and this one would exceed its share of the API's memory",
                                    party->held_bytes >> 20),
                       "memory");
    current->held_bytes += more_bytes;
    party->held_bytes += more_bytes;
    office.unused_bytes -= more_bytes;
    *held_bytes = wanted_bytes;
    return 0;
}

void ticket_bind_key(const struct digest *hash)
{
    if (!current || current->has_key)
        return;
    LOCK_SCOPE(&office.lock);
    current->has_key = true;
    current->key_hash = *hash;
    LIST_INSERT_HEAD(&office.with_keys, current, link);
}

void ticket_expire_key_at(uint64_t unix_ms)
{
    if (!current || !current->has_key || current->key_expires_at_ms)
        return;
    current->key_expires_at_ms = unix_ms;
    alarm_set(office.expiries, &current->expiry);
}

void ticket_unbind_key(void)
{
    if (current)
        unbind(current);
}

void tickets_revoke_key(const char *hash_hex)
{
    LOCK_SCOPE(&office.lock);
    const struct ticket *ticket;
    LIST_FOREACH (ticket, &office.with_keys, link)
        if (strcmp(ticket->key_hash.hex, hash_hex) == 0)
            (void)shutdown(ticket->client_fd, SHUT_RDWR);
}
