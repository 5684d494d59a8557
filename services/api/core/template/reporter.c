#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/api/core/template/run.h"

#include <stdarg.h>
#include <sys/param.h>
#include <sys/socket.h>

#define RENEWAL_MS (BUILD_LEASE_MS / 5)
#define REPORT_ENTRIES_MAX 500
#define QUOTED_LINES_MAX 20000
/* How long the worker may be away. */
#define ABSENCE_MAX_MS ((uint64_t)5 * 60 * 1000)
#define RETRY_MS 250

struct reporter {
    struct template_ref template;
    const Bus__Build *build;
    struct deadline ends_at;
    pthread_t thread;
    int stop_fds[2];

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    Bus__BuildReport *queue; /* Only its log counts. */
    uint64_t line_count;
    const char *label;
    struct sandbox_id sandbox;
    bool has_news;
    Bus__Build__Outcome *outcome;
    bool is_stopped;
    struct error why_stopped;
};

static void stop(struct reporter *reporter, const struct error *why)
{
    LOCK_SCOPE(&reporter->mutex);
    if (!reporter->is_stopped)
        reporter->why_stopped = *why;
    reporter->is_stopped = true;
    (void)shutdown(reporter->stop_fds[1], SHUT_RDWR);
}

/* Waits until there is something to say, and lends the oldest entries to the report. */
static void fill_report(struct reporter *reporter, Bus__BuildReport *report, struct sandbox_id *sandbox)
{
    struct deadline renewal = deadline_in(RENEWAL_MS);
    LOCK_SCOPE(&reporter->mutex);
    Bus__BuildReport *queue = reporter->queue;
    while (!reporter->has_news && deadline_cond_wait(renewal, &reporter->changed, &reporter->mutex) == 0)
        continue;
    report->number++;
    report->n_log = MIN(queue->n_log, REPORT_ENTRIES_MAX);
    for (size_t i = 0; i < queue->n_log; i++)
        *(i < report->n_log ? &report->log[i] : &queue->log[i - report->n_log]) = queue->log[i];
    queue->n_log -= report->n_log;
    reporter->has_news = queue->n_log > 0;
    report->outcome = reporter->has_news ? NULL : reporter->outcome;
    *sandbox = reporter->sandbox;
}

static int send_report(struct reporter *reporter, const Bus__BuildReport *report, struct error *err)
{
    for (struct deadline deadline = deadline_in(ABSENCE_MAX_MS);; deadline_sleep(deadline_in(RETRY_MS))) {
        int r = depot_call(&reporter->template, "build_report", &report->base, &bus__empty__descriptor, NULL, err);
        if (r == 0 || (err->kind != ERROR_UNAVAILABLE && err->kind != ERROR_TIMEOUT) || deadline_passed(deadline))
            return r;
    }
}

static void *report_all(void *argument)
{
    struct reporter *reporter = argument;
    Bus__LogEntry *entries[REPORT_ENTRIES_MAX];
    struct sandbox_id sandbox;
    Bus__TemplateRef named = template_ref_message(&reporter->template);
    Bus__BuildReport report = BUS__BUILD_REPORT__INIT;
    report.ref = &named;
    report.build_id = reporter->build->id;
    report.runner = reporter->build->runner;
    report.log = entries;
    report.sandbox_id = sandbox.text;

    struct error err = { 0 };
    int r = 0;
    while (r == 0 && !report.outcome) {
        fill_report(reporter, &report, &sandbox);
        r = send_report(reporter, &report, &err);
        for (size_t i = 0; i < report.n_log; i++)
            message_free(entries[i]);
        if (r == 0 && deadline_passed(reporter->ends_at))
            error_format(&err, ERROR_TIMEOUT, 0, "a build may take at most %d hours",
                         (int)(BUILD_TIME_MAX_MS / 3600000));
        if (r < 0 || deadline_passed(reporter->ends_at))
            stop(reporter, &err);
    }
    if (r < 0)
        log_info("the build %s stops: %s", report.build_id, err.message);
    return NULL;
}

static void reporter_freep(struct reporter **reporter)
{
    if (!*reporter)
        return;
    closep(&(*reporter)->stop_fds[0]);
    closep(&(*reporter)->stop_fds[1]);
    message_free((*reporter)->queue);
    free(TAKE(*reporter));
}

int reporter_start(const struct template_ref *template, const Bus__Build *build, struct reporter **out,
                   struct error *err)
{
    CLEANUP(reporter_freep) struct reporter *reporter = malloc(sizeof(*reporter));
    if (!reporter)
        return error_no_memory(err);
    *reporter = (struct reporter){
        .template = *template,
        .build = build,
        .ends_at = deadline_in(BUILD_TIME_MAX_MS),
        .stop_fds = { -1, -1 },
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .queue = message_new(&bus__build_report__descriptor),
        .line_count = build->log_count,
        .label = "base",
    };
    if (!reporter->queue)
        return error_no_memory(err);
    int r = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, reporter->stop_fds) < 0
                ? -errno
                : -pthread_create(&reporter->thread, NULL, report_all, reporter);
    if (r < 0)
        return error_errno(err, r, "cannot start the build");
    *out = TAKE(reporter);
    return 0;
}

/* The mutex is held. An entry for which there is no memory is dropped. */
static void add_entry(struct reporter *reporter, Bus__LogEntry__Level level, const char *text)
{
    Bus__BuildReport *queue = reporter->queue;
    Bus__LogEntry *entry = message_append(&queue->n_log, &queue->log, &bus__log_entry__descriptor);
    if (entry) {
        entry->time_ms = clock_unix_ms();
        entry->level = level;
        (void)string_set(&entry->label, reporter->label);
        (void)string_set(&entry->text, text);
    }
    reporter->has_news = true;
    pthread_cond_signal(&reporter->changed);
}

void reporter_finish(struct reporter *reporter, Bus__Build__Outcome *outcome)
{
    {
        LOCK_SCOPE(&reporter->mutex);
        add_entry(reporter, *outcome->failure ? BUS__LOG_ENTRY__LEVEL__ERROR : BUS__LOG_ENTRY__LEVEL__INFO,
                  *outcome->failure ? outcome->failure : "The template is ready");
        reporter->outcome = outcome;
    }
    pthread_join(reporter->thread, NULL);
    reporter_freep(&reporter);
}

int reporter_stop_fd(const struct reporter *reporter)
{
    return reporter->stop_fds[0];
}

int reporter_check(struct reporter *reporter, struct error *err)
{
    LOCK_SCOPE(&reporter->mutex);
    if (!reporter->is_stopped)
        return 0;
    *err = reporter->why_stopped;
    return -ECANCELED;
}

void reporter_set_label(struct reporter *reporter, const char *label)
{
    LOCK_SCOPE(&reporter->mutex);
    reporter->label = label;
}

void reporter_set_sandbox(struct reporter *reporter, struct sandbox_id id)
{
    LOCK_SCOPE(&reporter->mutex);
    reporter->sandbox = id;
    reporter->has_news = true;
    pthread_cond_signal(&reporter->changed);
}

void reporter_say(struct reporter *reporter, const char *format, ...)
{
    char text[LINE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    LOCK_SCOPE(&reporter->mutex);
    add_entry(reporter, BUS__LOG_ENTRY__LEVEL__INFO, text);
}

void reporter_quote(struct reporter *reporter, const char *line)
{
    LOCK_SCOPE(&reporter->mutex);
    if (++reporter->line_count <= QUOTED_LINES_MAX)
        add_entry(reporter, BUS__LOG_ENTRY__LEVEL__INFO, line);
    else if (reporter->line_count == QUOTED_LINES_MAX + 1)
        add_entry(reporter, BUS__LOG_ENTRY__LEVEL__INFO, "The log is full: further output is left out");
}
