#include "services/gateway/control/journal.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/gateway/control/errand.h"

#include <string.h>
#include <sys/queue.h>

#define QUEUE_MAX 4096
#define TRACED_MAX 4096
#define BATCH_MAX 256
#define KINDS (BUS__AUDIT_EVENT__KIND__CREDENTIAL + 1)
#define SUMMARY_MS 1000
#define BURST_US 2000000
#define RETRY_MS 1000
/* The worker signs and syncs each batch, so after one the next gathers for this long, unless someone waits for it. */
#define GATHER_MS 50

static struct metric events = {
    "berth_gateway_events_total", METRIC_COUNTER, "Look-ups, connections and uses of secrets.", { "kind", "verdict" }
};

struct flush {
    STAILQ_ENTRY(flush) entry;
    uint64_t after; /* How many events must have been delivered. */
    void (*done)(void *context);
    void *context;
};

struct journal {
    struct control *control;
    char sandbox_id[ID_SIZE];
    struct event *timer, *gathering;
    /* For each kind, so that a flood of one hides no other: when its allowance will be whole again. */
    uint64_t rested_at_us[KINDS];
    uint64_t unrecorded[KINDS][2];

    /* There is always room for the summaries, so that a flush can add them, and for dials that were under way. */
    Bus__AuditEvent *queue[QUEUE_MAX + 2 * KINDS + 2 * TRACED_MAX];
    size_t queued;
    size_t traced; /* Those of them that are connections. */
    uint64_t delivered;
    size_t batch_size; /* The first events of the queue, kept the same until they are taken. */
    uint64_t batch;
    bool is_sending;
    bool is_closed;
    STAILQ_HEAD(, flush) flushes;
};

static void journal_advance(struct journal *journal);

static void timer_start(struct journal *journal, unsigned ms)
{
    struct timeval wait = timeval_of_ms(ms);
    if (!evtimer_pending(journal->timer, NULL))
        evtimer_add(journal->timer, &wait);
}

static bool queue_push(struct journal *journal, const Bus__AuditEvent *event)
{
    Bus__AuditEvent *copy = journal->queued < ARRAY_SIZE(journal->queue) ? message_copy(&event->base) : NULL;
    if (!copy)
        return false;
    copy->time_ms = clock_unix_ms();
    journal->queue[journal->queued++] = copy;
    return true;
}

static void summaries_push(struct journal *journal)
{
    for (int kind = 0; kind < KINDS; kind++) {
        for (int is_allowed = 0; is_allowed < 2; is_allowed++) {
            Bus__AuditEvent summary = BUS__AUDIT_EVENT__INIT;
            summary.kind = kind;
            summary.is_allowed = is_allowed;
            summary.count = journal->unrecorded[kind][is_allowed];
            summary.reason = "too many to record singly";
            if (summary.count > 0 && queue_push(journal, &summary))
                journal->unrecorded[kind][is_allowed] = 0;
            else if (summary.count > 0)
                timer_start(journal, SUMMARY_MS);
        }
    }
}

static void on_timer(evutil_socket_t fd, short what, void *journal)
{
    (void)fd, (void)what;
    summaries_push(journal);
    journal_advance(journal);
}

static void on_gathered(evutil_socket_t fd, short what, void *journal)
{
    (void)fd, (void)what;
    journal_advance(journal);
}

static bool is_gathering(const struct journal *journal)
{
    return evtimer_pending(journal->gathering, NULL) && journal->queued < BATCH_MAX && !journal->is_closed &&
           STAILQ_EMPTY(&journal->flushes);
}

static void journal_freep(struct journal **journal)
{
    if (*journal && (*journal)->timer)
        event_free((*journal)->timer);
    if (*journal && (*journal)->gathering)
        event_free((*journal)->gathering);
    free(TAKE(*journal));
}

static void flushes_finish(struct journal *journal, uint64_t delivered)
{
    for (struct flush *flush; (flush = STAILQ_FIRST(&journal->flushes)) && flush->after <= delivered; free(flush)) {
        STAILQ_REMOVE_HEAD(&journal->flushes, entry);
        flush->done(flush->context);
    }
}

static void on_delivered(void *context, const void *reply, const struct error *failure)
{
    (void)reply;
    struct journal *journal = context;
    journal->is_sending = false;
    if (failure && failure->kind != ERROR_NOT_FOUND && failure->kind != ERROR_INVALID) {
        flushes_finish(journal, UINT64_MAX);
        timer_start(journal, RETRY_MS);
        return;
    }
    if (failure)
        log_error("%zu audit events of %s are lost: %s", journal->batch_size, journal->sandbox_id, failure->message);

    for (size_t i = 0; i < journal->batch_size; i++) {
        journal->traced -= journal->queue[i]->connection != NULL;
        message_free(journal->queue[i]);
    }
    journal->queued -= journal->batch_size;
    memmove(journal->queue, journal->queue + journal->batch_size, journal->queued * sizeof(Bus__AuditEvent *));
    journal->delivered += journal->batch_size;
    journal->batch_size = 0;
    struct timeval wait = timeval_of_ms(GATHER_MS);
    evtimer_add(journal->gathering, &wait);
    journal_advance(journal);
}

/* The journal may be gone afterwards. */
static void journal_advance(struct journal *journal)
{
    flushes_finish(journal, journal->delivered);
    if (journal->is_closed)
        summaries_push(journal);
    if (journal->queued == 0 && journal->is_closed) {
        journal_freep(&journal);
        return;
    }
    if (journal->queued == 0 || journal->is_sending || is_gathering(journal))
        return;

    if (journal->batch_size == 0) {
        journal->batch_size = journal->queued < BATCH_MAX ? journal->queued : BATCH_MAX;
        journal->batch = random_u64();
    }
    Bus__AuditAddRequest request = BUS__AUDIT_ADD_REQUEST__INIT;
    request.sandbox_id = journal->sandbox_id;
    request.batch = journal->batch;
    request.n_events = journal->batch_size;
    request.events = journal->queue;
    struct subject subject = subject_of_worker(journal->control->service->host_name, "audit_add");
    journal->is_sending = true;
    errand_run(journal->control, &(struct errand){ subject.text, &request.base, &bus__empty__descriptor, RETRY_MS,
                                                   on_delivered, journal });
}

struct journal *journal_new(struct control *control, const char *sandbox_id)
{
    CLEANUP(journal_freep) struct journal *journal = calloc(1, sizeof(*journal));
    if (!journal || !(journal->timer = evtimer_new(control->events, on_timer, journal)) ||
        !(journal->gathering = evtimer_new(control->events, on_gathered, journal)))
        return NULL;
    journal->control = control;
    text_copy(journal->sandbox_id, sizeof(journal->sandbox_id), sandbox_id);
    STAILQ_INIT(&journal->flushes);
    return TAKE(journal);
}

static bool allowance_take(struct journal *journal, Bus__AuditEvent__Kind kind)
{
    uint64_t now_us = clock_monotonic_us();
    uint64_t *rested_at_us = &journal->rested_at_us[kind];
    if (*rested_at_us >= now_us + BURST_US)
        return false;
    *rested_at_us =
        (*rested_at_us > now_us ? *rested_at_us : now_us) + 1000000 / journal->control->settings->audit_rate;
    return true;
}

#define ESCAPED(text, room) text_escape(text, strlen(text), room, sizeof(room))

void journal_add(struct journal *journal, const Bus__AuditEvent *event)
{
    char reason[384], host[256], method[32], path[256];
    Bus__AuditEvent clean = BUS__AUDIT_EVENT__INIT;
    clean.kind = event->kind;
    clean.is_allowed = event->is_allowed != 0;
    clean.reason = ESCAPED(event->reason, reason);
    clean.host = ESCAPED(event->host, host);
    clean.port = event->port;
    clean.method = ESCAPED(event->method, method);
    clean.path = ESCAPED(event->path, path);
    clean.secret = event->secret;
    const char *kind = clean.kind == BUS__AUDIT_EVENT__KIND__DNS      ? "dns"
                       : clean.kind == BUS__AUDIT_EVENT__KIND__EGRESS ? "egress"
                                                                      : "credential";
    metric_add(&events, kind, clean.is_allowed ? "allow" : "deny", 1);
    if (journal->queued - journal->traced >= QUEUE_MAX || !allowance_take(journal, clean.kind) ||
        !queue_push(journal, &clean)) {
        journal->unrecorded[clean.kind][clean.is_allowed]++;
        timer_start(journal, SUMMARY_MS);
    } else if (journal->batch_size == 0) {
        journal_advance(journal);
    }
}

bool journal_can_trace(const struct journal *journal)
{
    return journal->traced < TRACED_MAX;
}

void journal_trace(struct journal *journal, Bus__Connection *connection)
{
    Bus__AuditEvent event = BUS__AUDIT_EVENT__INIT;
    event.kind = BUS__AUDIT_EVENT__KIND__CONNECTION;
    event.connection = connection;
    if (!queue_push(journal, &event)) {
        log_error("cannot record a connection of %s", journal->sandbox_id);
        return;
    }
    journal->traced++;
    if (journal->batch_size == 0)
        journal_advance(journal);
}

void journal_flush(struct journal *journal, void (*done)(void *context), void *context)
{
    struct flush *flush = malloc(sizeof(*flush));
    if (!flush) {
        done(context);
        return;
    }
    summaries_push(journal);
    *flush = (struct flush){ .after = journal->delivered + journal->queued, .done = done, .context = context };
    STAILQ_INSERT_TAIL(&journal->flushes, flush, entry);
    journal_advance(journal);
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    journal->is_closed = true;
    journal_advance(journal);
}
