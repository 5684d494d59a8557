#include "cli/verbs/each.h"

#include "cli/client/call.h"
#include "cli/client/lookup.h"
#include "cli/help/advice.h"
#include "cli/output/print.h"
#include "lib/cleanup.h"

static int visit_sandbox(struct visit *one, visit_fn *visit, struct error *err)
{
    int r = lookup_sandbox(one->client, one->operand, &one->id, err);
    if (r == 0 && (r = visit(one, err)) < 0)
        error_prefix(err, "%s", one->operand);
    return r;
}

static int each(const struct arguments *args, bool are_sandboxes, bool may_be_missing, visit_fn *visit,
                struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    int r = client_open(&client, err);
    if (r < 0)
        return r;

    int code = EXIT_SUCCESS;
    for (size_t i = 0; i < args->operand_count; i++) {
        struct visit one = { .args = args, .client = client, .operand = args->operands[i] };
        r = are_sandboxes ? visit_sandbox(&one, visit, err) : visit(&one, err);
        if (r == 0 || (may_be_missing && err->kind == ERROR_NOT_FOUND))
            continue;
        /* The others would fail in the same way. An operand that is malformed is refused before any request. */
        if ((!client->was_reached && err->kind != ERROR_INVALID) || err->kind == ERROR_UNAUTHORIZED)
            return r;
        advice_report_failure(args, err);
        code = error_get_detail(err, USAGE_DETAIL) ? EXIT_USAGE : EXIT_FAILURE;
    }
    return code;
}

int each_operand(const struct arguments *args, visit_fn *visit, struct error *err)
{
    return each(args, false, false, visit, err);
}

int each_sandbox(const struct arguments *args, bool may_be_missing, visit_fn *visit, struct error *err)
{
    return each(args, true, may_be_missing, visit, err);
}

int visit_delete(const struct visit *visit, const char *path, const char *key, const char *name, struct error *err)
{
    int r = call_json(visit->client, (struct api_request){ .method = "DELETE", .path = path }, NULL, err);
    if (r < 0)
        return r;
    if (!arguments_has(visit->args, &option_json)) {
        print_line("%s", name);
        return 0;
    }
    json_auto_t *result = json_pack("{sssb}", key, name, "deleted", true);
    return print_json(result, err);
}
