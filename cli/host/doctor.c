#include "cli/host/checks.h"
#include "cli/host/host.h"
#include "cli/output/print.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <jansson.h>
#include <string.h>

/* Prints the finding, or adds it to the array if there is one. */
static void finding_show(const struct finding *finding, void *array)
{
    if (!array) {
        finding_print(finding, stdout);
        return;
    }
    char detail[2 * sizeof finding->detail];
    text_escape(finding->detail, strlen(finding->detail), detail, sizeof detail);
    json_array_append_new(array, json_pack("{s:s, s:s, s:s, s:s?}", "name", finding->name, "verdict",
                                           verdict_name(finding->verdict), "detail", detail, "fix", finding->fix));
}

static struct finding settings_examine(const struct site *site, struct host_settings *settings)
{
    struct finding finding = { "settings", VERDICT_OK, "valid" };
    struct error err = { 0 };
    int r = host_settings_load(site, settings, &err);
    if (r == 0)
        r = host_settings_check(site, &err);
    if (r == 0)
        return finding;

    (void)text_copy(finding.detail, sizeof finding.detail, err.message);
    finding.verdict = r == -EACCES ? VERDICT_WARNING : VERDICT_PROBLEM;
    finding.fix =
        r == -EACCES ? "Run `berth doctor` through sudo." : "Correct it: docs/configuration.md lists the keys.";
    return finding;
}

int host_doctor(const char *dir, bool as_json, struct error *err)
{
    struct site site;
    int r = site_find(dir, &site, err);
    if (r < 0)
        return r;
    json_auto_t *report = as_json ? json_pack("{s:[]}", "checks") : NULL;
    if (as_json && !report)
        return error_no_memory(err);

    json_t *findings = json_object_get(report, "checks");
    CLEANUP(host_settings_clear) struct host_settings settings = { 0 };
    struct finding first = settings_examine(&site, &settings);
    finding_show(&first, findings);
    size_t problem_count = (first.verdict == VERDICT_PROBLEM) + checks_run(&site, &settings, finding_show, findings);

    if (as_json && (r = print_json(report, err)) < 0)
        return r;
    if (problem_count > 0)
        return error_refuse(err, ERROR_PRECONDITION, "found %zu %s", problem_count,
                            problem_count == 1 ? "problem" : "problems");
    return 0;
}
