#include "services/vmm-worker/tenancy/bookkeeper.h"

#include "lib/account.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "services/vmm-worker/db/meters.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/network/withdrawals.h"
#include "services/vmm-worker/tenancy/standing.h"

#define GATHER_MS 1000
#define TICK_MS 60000
#define CALL_MS 30000
/* What NATS can lose in a crash is far more recent. A bucket that is lost whole is a matter for a rebuild. */
#define RESENT_HOURS 2

struct bookkeeper {
    struct worker *worker;
    pthread_mutex_t lock;
    pthread_cond_t kicked;
    bool is_kicked;
    atomic_bool starts_over;
    bool owes_withdrawals, had_leftovers; /* The thread's own. */
};

struct bookkeeper *bookkeeper_new(struct worker *worker)
{
    struct bookkeeper *bookkeeper = malloc(sizeof(*bookkeeper));
    if (bookkeeper)
        *bookkeeper = (struct bookkeeper){ worker, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, true, true };
    return bookkeeper;
}

void bookkeeper_kick(struct bookkeeper *bookkeeper)
{
    LOCK_SCOPE(&bookkeeper->lock);
    if (!bookkeeper->is_kicked)
        pthread_cond_signal(&bookkeeper->kicked);
    bookkeeper->is_kicked = true;
}

void bookkeeper_start_over(struct bookkeeper *bookkeeper)
{
    bookkeeper->starts_over = true;
    bookkeeper_kick(bookkeeper);
}

void bookkeeper_read_tap(struct sandbox *sandbox, struct machine *machine, bool is_last)
{
    char name[MACHINE_NAME_SIZE];
    struct tap_reading reading = { sandbox->tenant.text, sandbox->id.text, name, .is_last = is_last };
    struct error err = { 0 };
    if (machine && (machine_count_sent(machine, name, &reading.sent_bytes, &err) < 0 ||
                    db_meter_tap(sandbox->worker->db, &reading, &err) < 0))
        log_warn("%s: cannot meter what it has sent: %s", sandbox->id.text, err.message);
}

static void tap_visit(struct sandbox *sandbox, void *context)
{
    (void)context;
    LOCK_SCOPE(&sandbox->machine_lock);
    bookkeeper_read_tap(sandbox, sandbox->machine, false);
}

static int usage_publish(struct worker *worker, struct error *err)
{
    struct subject subject = subject_from_host(SUBJECT_REGISTRY, worker->host_name, "meter");
    for (;;) {
        CLEANUP(message_freep) Bus__MeterRequest *request = NULL;
        int r = db_read_due_usage(worker->db, &request, err);
        if (r < 0 || request->n_rows == 0)
            return r;
        /* After the read, so that KV never has more than the disk. */
        r = db_sync(worker->db, err);
        if (r == 0)
            r = bus_call(worker->bus, subject.text, &request->base, NULL, NULL, deadline_in(CALL_MS), err);
        if (r == 0)
            r = db_clear_due_usage(worker->db, request, err);
        if (r < 0 || request->n_rows < USAGE_ROWS_MAX)
            return r;
    }
}

static int accounts_review(struct worker *worker, bool takes_all, struct error *err)
{
    struct tenant_id tenant = { "" };
    int r;
    for (bool has_vms; (r = db_next_tenant(worker->db, &tenant, &has_vms, err)) > 0;)
        if ((takes_all || has_vms) && (r = standing_review(worker, tenant.text, err)) < 0)
            break;
    tenant = (struct tenant_id){ "" };
    while (takes_all && r == 0 && (r = db_next_allotted(worker->db, &tenant, err)) > 0)
        r = standing_review(worker, tenant.text, err);
    return r;
}

static int round_run(struct worker *worker, bool is_tick, bool starts_over, struct error *err)
{
    /* Without the bus the sandboxes may have been given to other hosts, which then charge for them. If they have not,
     * the time is charged later. */
    if (!bus_is_connected(worker->bus))
        return error_refuse(err, ERROR_UNAVAILABLE, "the bus is down");
    if (starts_over)
        standings_doubt(worker);
    int r = starts_over ? db_requeue_usage(worker->db, clock_unix_ms() / HOUR_MS - RESENT_HOURS, err) : 0;
    if (r == 0 && (is_tick || starts_over))
        r = accounts_review(worker, starts_over, err);
    if (r == 0 && is_tick) {
        registry_visit(worker->registry, tap_visit, NULL);
        r = db_accrue_usage(worker->db, clock_unix_ms(), err);
    }
    if (r == 0)
        r = standings_report(worker, err);
    return r < 0 ? r : usage_publish(worker, err);
}

static void await_work(struct bookkeeper *bookkeeper, struct deadline tick)
{
    bool has_tenants =
        db_next_tenant(bookkeeper->worker->db, &(struct tenant_id){ "" }, &(bool){ 0 }, &(struct error){ 0 }) != 0;
    LOCK_SCOPE(&bookkeeper->lock);
    while (!bookkeeper->is_kicked && !(has_tenants && deadline_passed(tick))) {
        if (has_tenants)
            deadline_cond_wait(tick, &bookkeeper->kicked, &bookkeeper->lock);
        else
            pthread_cond_wait(&bookkeeper->kicked, &bookkeeper->lock);
    }
    bookkeeper->is_kicked = true;
}

static void take_kick(struct bookkeeper *bookkeeper)
{
    LOCK_SCOPE(&bookkeeper->lock);
    bookkeeper->is_kicked = false;
}

/* Apart from a round, so that neither the broker nor the registry can hold up what is for the other. */
static void withdraw_grants(struct bookkeeper *bookkeeper)
{
    struct error err = { 0 };
    bool has_failed = withdrawals_send_due(bookkeeper->worker, &err) < 0;
    if (has_failed && !bookkeeper->owes_withdrawals)
        log_warn("cannot withdraw the grants of sandboxes that are gone, and will keep trying: %s", err.message);
    bookkeeper->owes_withdrawals = has_failed;
    if (has_failed)
        bookkeeper_kick(bookkeeper);
}

static void remove_leftovers(struct bookkeeper *bookkeeper)
{
    bool has_leftovers = machines_remove_leftovers(bookkeeper->worker->machines);
    if (has_leftovers && !bookkeeper->had_leftovers)
        log_warn("the storage pool had no room to remove a volume, and the worker will keep trying");
    bookkeeper->had_leftovers = has_leftovers;
    if (has_leftovers)
        bookkeeper_kick(bookkeeper);
}

static void *keep_books(void *argument)
{
    struct bookkeeper *bookkeeper = argument;
    struct deadline tick = deadline_in(TICK_MS);
    for (bool has_failed = false;;) {
        await_work(bookkeeper, tick);
        deadline_sleep(deadline_in(GATHER_MS));
        take_kick(bookkeeper);

        bool starts_over = atomic_exchange(&bookkeeper->starts_over, false);
        /* Not at once after a gap, in which sandboxes may have moved away. */
        if (starts_over)
            tick = deadline_in(TICK_MS);
        bool is_tick = deadline_passed(tick);
        struct error err = { 0 };
        /* Here, since this follows every operation at a distance. */
        if (db_fold_log(bookkeeper->worker->db, &err) < 0)
            log_warn("%s", err.message);
        int r = round_run(bookkeeper->worker, is_tick, starts_over, &err);
        if (r < 0 && !has_failed)
            log_warn("cannot report tenants' usage, and will keep trying: %s", err.message);
        has_failed = r < 0;
        if (has_failed)
            (starts_over ? bookkeeper_start_over : bookkeeper_kick)(bookkeeper);
        else if (is_tick)
            tick = deadline_in(TICK_MS - GATHER_MS);
        withdraw_grants(bookkeeper);
        remove_leftovers(bookkeeper);
    }
    return NULL;
}

int bookkeeper_start(struct bookkeeper *bookkeeper, struct error *err)
{
    return thread_start("bookkeeper", keep_books, bookkeeper, err);
}
