#include "cli/network/refusals.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/network/policy.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "lib/text.h"

#include <inttypes.h>

#define TARGETS_SHOWN 10
/* No --allow overrides the other reasons, such as a rule that denies or a private address. */
#define REASON_NOT_ALLOWED "denied by the default action"

/* The value of --allow that would have let the connection through, or "". A guest chose the host and the user may
 * paste the advice into a shell, so it must be a plain name or address. */
static struct cell allowance_of(const json_t *record)
{
    const char *host = field_text(record, "host");
    struct cell target = cell_format("%s:%" PRIu64, host, field_number(record, "port"));
    json_auto_t *entry = NULL;
    if (!text_after(field_text(record, "reason"), REASON_NOT_ALLOWED) || strpbrk(host, "*/") ||
        policy_allow_parse(target.text, &entry, &(struct error){ 0 }) < 0)
        return (struct cell){ "" };

    bool is_web = field_number(record, "port") == 80 || field_number(record, "port") == 443;
    return is_web && json_object_get(entry, "domain") ? cell_format("%s", host) : target;
}

/* `seen` is a set. Returns whether the text is new to it. */
static bool is_first(json_t *seen, const char *text)
{
    return !json_object_get(seen, text) && json_object_set_new(seen, text, json_true()) == 0;
}

void refusals_report(struct client *client, struct sandbox_id sandbox)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/audit?kind=egress&verdict=deny&limit=1000", sandbox.text);
    json_auto_t *page = NULL;
    if (!client->was_reached || call_get(client, path.text, &page, &(struct error){ 0 }) < 0)
        return;

    json_auto_t *targets = json_object();
    json_auto_t *allowances = json_object();
    char advice[TARGETS_SHOWN * sizeof(struct cell)] = "";
    size_t i = 0;
    json_t *record = NULL;
    json_array_foreach (json_object_get(page, "data"), i, record) {
        struct cell target = cell_format("%s:%" PRIu64, field_text(record, "host"), field_number(record, "port"));
        if (!*field_text(record, "host") || !is_first(targets, target.text) ||
            json_object_size(targets) > TARGETS_SHOWN)
            continue;
        report("refused a connection to %s: %s", target.text, field_text(record, "reason"));
        struct cell allowance = allowance_of(record);
        if (*allowance.text && is_first(allowances, allowance.text))
            (void)text_format(advice + strlen(advice), sizeof advice - strlen(advice), " --allow %s", allowance.text);
    }

    if (json_object_size(targets) > TARGETS_SHOWN)
        report("and more: see `berth audit %s`", sandbox.text);
    if (*advice)
        report("if you trust them, add:%s", advice);
}
