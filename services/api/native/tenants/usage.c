/* A tenant's usage over a span of whole hours, as JSON or CSV. */
#include "lib/account.h"
#include "lib/usage_csv.h"
#include "proto/registry.pb-c.h"
#include "services/api/http/list.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/tenants/tenants.h"

#include <sys/param.h>
#include <time.h>

#define SPAN_MAX_DAYS 32

struct span_of_hours {
    uint64_t first, end, step;
};

static uint64_t month_start_ms(uint64_t unix_ms)
{
    struct tm day;
    gmtime_r(&(time_t){ (time_t)(unix_ms / 1000) }, &day);
    return 1000 * (uint64_t)timegm(&(struct tm){ .tm_year = day.tm_year, .tm_mon = day.tm_mon, .tm_mday = 1 });
}

static int span_parse(const struct request *request, struct span_of_hours *out, struct error *err)
{
    static const char *const steps[] = { "total", "day", "hour", NULL };
    const char *step_text = http_query(request->http, "step");
    unsigned step = 0;
    uint64_t to_ms = clock_unix_ms() + 1;
    int r = request_query_time(request, "to", &to_ms, err);
    uint64_t from_ms = month_start_ms(MAX(to_ms, 1) - 1);
    if (r < 0 || request_query_time(request, "from", &from_ms, err) < 0 ||
        (step_text && field_choose(step_text, "step", steps, &step, err) < 0))
        return -EINVAL;
    *out = (struct span_of_hours){ from_ms / HOUR_MS, howmany(to_ms, HOUR_MS), 1 };
    if (from_ms >= to_ms || out->end - out->first > (uint64_t)24 * SPAN_MAX_DAYS)
        return field_refuse(err, "from", "must be before to, by at most %d days", SPAN_MAX_DAYS);
    out->step = step == 0 ? out->end : step == 1 ? 24 : 1;
    return 0;
}

static int hour_add(const struct request *request, uint64_t hour, Bus__Usage *sum, struct error *err)
{
    CLEANUP(message_freep) Bus__UsageHour *found = NULL;
    int r = bucket_get(request->core->bus, BUCKET_USAGE, usage_key_of(request->tenant.text, hour).text,
                       &bus__usage_hour__descriptor, &found, NULL, err);
    for (size_t i = 0; found && i < found->n_entries; i++) {
        const Bus__Usage *usage = found->entries[i]->usage;
        sum->vcpu_ms += usage->vcpu_ms;
        sum->memory_mib_ms += usage->memory_mib_ms;
        sum->storage_mib_ms += usage->storage_mib_ms;
        sum->sent_bytes += usage->sent_bytes;
    }
    return r == -ENOENT ? 0 : r;
}

static json_t *row_to_json(const struct request *request, uint64_t first, uint64_t end, const Bus__Usage *usage)
{
    const struct member members[] = {
        { "tenant_id", json_string(request->tenant.text) },
        { "start", value_time((int64_t)(first * HOUR_MS)) },
        { "end", value_time((int64_t)(end * HOUR_MS)) },
        { "vcpu_seconds", json_real((double)usage->vcpu_ms / 1000) },
        { "memory_gib_seconds", json_real((double)usage->memory_mib_ms / 1024 / 1000) },
        { "storage_gib_seconds", json_real((double)usage->storage_mib_ms / 1024 / 1000) },
        { "sent_bytes", value_u64(usage->sent_bytes) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static int reply_csv(struct request *request, const json_t *rows, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (usage_csv_append(&text, rows) < 0)
        return error_no_memory(err);
    return http_reply(request->http, 200, "text/csv", text.data, text.size, err);
}

int handle_usage(struct request *request, struct error *err)
{
    static const char *const formats[] = { "json", "csv", NULL };
    const char *format_text = http_query(request->http, "format");
    unsigned is_csv = header_list_has(http_header(request->http, "Accept"), "text/csv");
    struct span_of_hours span = { 0 };
    int r = span_parse(request, &span, err);
    if (r == 0 && format_text)
        r = field_choose(format_text, "format", formats, &is_csv, err);
    if (r < 0 || (r = request_take_tenant(request, err)) < 0)
        return r;

    json_auto_t *rows = json_array();
    for (uint64_t first = span.first, end; first < span.end; first = end) {
        Bus__Usage sum = BUS__USAGE__INIT;
        end = MIN(span.end, (first / span.step + 1) * span.step);
        for (uint64_t hour = first; hour < end; hour++)
            if ((r = hour_add(request, hour, &sum, err)) < 0)
                return r;
        if (json_array_append_new(rows, row_to_json(request, first, end, &sum)) < 0)
            return error_no_memory(err);
    }
    return is_csv ? reply_csv(request, rows, err) : request_reply(request, 200, json_pack("{sO}", "data", rows), err);
}
