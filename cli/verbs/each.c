#include "cli/verbs/each.h"

#include "cli/client/lookup.h"
#include "cli/report.h"
#include "lib/cleanup.h"

int each_sandbox(const struct arguments *args, bool may_be_missing, int (*visit)(const struct visit *, struct error *),
                 struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    int r = client_open(&client, err);
    if (r < 0)
        return r;

    int code = EXIT_SUCCESS;
    for (size_t i = 0; i < args->operand_count; i++) {
        struct visit one = { .args = args, .client = client, .operand = args->operands[i] };
        r = lookup_sandbox(client, one.operand, &one.id, err);
        if (r == 0 && (r = visit(&one, err)) < 0)
            error_prefix(err, "%s", one.operand);
        if (r == 0 || (may_be_missing && err->kind == ERROR_NOT_FOUND))
            continue;
        /* The others would fail in the same way. */
        if (!client->was_reached || err->kind == ERROR_UNAUTHORIZED)
            return r;
        report("%s", err->message);
        code = EXIT_FAILURE;
    }
    return code;
}
