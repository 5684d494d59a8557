#include "services/vmm-worker/audit/records.h"

#include "lib/deadline.h"
#include "lib/names.h"
#include "lib/text.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

/* For one string, and for a command's arguments together. */
#define TEXT_MAX_BYTES 4096

static json_t *time_to_json(uint64_t unix_ms)
{
    char seconds[32] = "";
    struct tm utc;
    if (gmtime_r(&(time_t){ (time_t)(unix_ms / 1000) }, &utc))
        (void)strftime(seconds, sizeof(seconds), "%FT%T", &utc);
    return json_sprintf("%s.%03uZ", seconds, (unsigned)(unix_ms % 1000));
}

/* With no control characters, every JSON library writes a string the same way, and so can check its hash. */
static json_t *escape(const char *text, size_t max_bytes)
{
    char escaped[4 * TEXT_MAX_BYTES + 1];
    return json_string(text_escape(text, strnlen(text, max_bytes), escaped, sizeof(escaped)));
}

static json_t *text_or_null(const char *text)
{
    return text && text[0] ? escape(text, TEXT_MAX_BYTES) : json_null();
}

json_t *audit_record_of_lifecycle(const struct lifecycle_event *event)
{
    return json_pack("{so ss so ss ss sb so ss*}", "time", time_to_json(clock_unix_ms()), "kind", "lifecycle",
                     "operation_id", text_or_null(event->operation_id), "action", event->action, "state",
                     state_name(event->state), "automatic", event->is_automatic, "error", text_or_null(event->error),
                     "snapshot_id", event->snapshot_id && event->snapshot_id[0] ? event->snapshot_id : NULL);
}

json_t *audit_record_of_exec(const Bus__ExecEvent *event, uint64_t time_ms)
{
    json_auto_t *command = json_array();
    size_t left_bytes = TEXT_MAX_BYTES;
    bool is_truncated = false;
    for (size_t i = 0; i < event->n_argv && !is_truncated; i++) {
        size_t size_bytes = strlen(event->argv[i]) + 1;
        is_truncated = size_bytes > left_bytes;
        if (left_bytes > 0 && json_array_append_new(command, escape(event->argv[i], left_bytes)) < 0)
            return NULL;
        left_bytes -= MIN(size_bytes, left_bytes);
    }
    return json_pack("{so ss so sO sb so so}", "time", time_to_json(time_ms), "kind", "exec", "process_id",
                     text_or_null(event->stream), "command", command, "truncated", is_truncated, "user",
                     text_or_null(event->user), "cwd", text_or_null(event->cwd));
}

json_t *audit_record_of_traffic(const Bus__AuditEvent *event)
{
    const char *kind = event->kind == BUS__AUDIT_EVENT__KIND__DNS          ? "dns"
                       : event->kind == BUS__AUDIT_EVENT__KIND__EGRESS     ? "egress"
                       : event->kind == BUS__AUDIT_EVENT__KIND__CREDENTIAL ? "credential"
                                                                           : NULL;
    if (!kind)
        return NULL;
    return json_pack("{so ss ss so so so so so so sI sb}", "time", time_to_json(event->time_ms), "kind", kind,
                     "verdict", event->is_allowed ? "allow" : "deny", "reason", text_or_null(event->reason), "host",
                     text_or_null(event->host), "port", event->port ? json_integer(event->port) : json_null(), "method",
                     text_or_null(event->method), "path", text_or_null(event->path), "secret",
                     text_or_null(event->secret), "count", (json_int_t)MAX(event->count, 1), "summary",
                     event->count > 0);
}
