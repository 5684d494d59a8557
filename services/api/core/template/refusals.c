/* To a command, a connection that the gateway refused has only been reset. The audit log knows why. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/audit.h"
#include "services/api/core/template/run.h"

#include <jansson.h>
#include <string.h>

#define RECORDS_MAX 100
#define SHOWN_MAX 5
/* For the gateway's records to reach the log. */
#define WAIT_MS 300

void bench_report_refusals(struct run *run)
{
    Bus__AuditRequest query = BUS__AUDIT_REQUEST__INIT;
    query.kind = "egress";
    query.verdict = "deny";
    query.limit = RECORDS_MAX;
    query.wait_ms = WAIT_MS;
    CLEANUP(message_freep) Bus__AuditPage *page = NULL;
    if (!run->has_bench || !run->bench.sandbox.core ||
        audit_fetch(&run->bench.sandbox, &query, &page, &(struct error){ 0 }) < 0)
        return;

    json_auto_t *shown = json_object();
    for (size_t i = 0; i < page->n_records && json_object_size(shown) < SHOWN_MAX; i++) {
        json_auto_t *record = json_loads(page->records[i], 0, NULL);
        const char *host, *reason;
        int port;
        char line[LINE_MAX_BYTES / 2], safe[LINE_MAX_BYTES];
        if (json_unpack(record, "{ss si ss}", "host", &host, "port", &port, "reason", &reason) < 0)
            continue;
        (void)text_format(line, sizeof(line), "The gateway refused %s:%d: %s", host, port, reason);
        text_escape(line, strlen(line), safe, sizeof(safe));
        if (!json_object_get(shown, safe) && json_object_set_new(shown, safe, json_true()) == 0)
            reporter_say(run->reporter, "%s", safe);
    }
}
