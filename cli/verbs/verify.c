#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/host/host.h"
#include "cli/host/site.h"
#include "cli/network/audit_log.h"
#include "cli/print.h"
#include "cli/report.h"
#include "cli/verbs/verbs.h"
#include "lib/audit_chain.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <inttypes.h>

#define KEY_FILE_MAX_BYTES 256

static const struct command_option option_file = { "file", 0, OPTION_TEXT, "FILE",
                                                   "Check an export from `berth audit --json`" };
static const struct command_option option_key = { "key", 0, OPTION_TEXT, "FILE",
                                                  "The host's public key (default: audit.pub in the Berth directory)" };

struct verification {
    struct sandbox_id sandbox; /* An export names its own. */
    struct audit_check check;
    json_t *seal;
    char *key; /* NULL if none is pinned. */
};

static void verification_clear(struct verification *verification)
{
    json_decref(verification->seal);
    free(verification->key);
}

static int key_read(const char *path, char **out, struct error *err)
{
    int r = fs_read(path, KEY_FILE_MAX_BYTES, out, NULL);
    if (r < 0)
        return error_errno(err, r, "cannot read the key %s", path);
    (*out)[strcspn(*out, "\r\n")] = '\0';
    if (strlen(*out) != AUDIT_PUBLIC_KEY_SIZE - 1)
        return error_refuse(err, ERROR_INVALID, "%s does not hold a public key of 64 hex digits", path);
    return 0;
}

/* This host's key is the default, unless the log comes from another server. `client` is NULL for an export. */
static int key_find(const struct arguments *args, const struct client *client, char **out, struct error *err)
{
    if (arguments_has(args, &option_key))
        return key_read(arguments_text(args, &option_key, ""), out, err);

    struct host_access local;
    if (client && (host_find_access(NULL, &local, err) < 0 || strcmp(local.url, client->url) != 0))
        return 0;
    struct site site;
    char path[PATH_MAX];
    if (site_find(NULL, &site, err) < 0 || text_format(path, sizeof path, "%s/" AUDIT_PUBLIC_KEY_FILE, site.dir) < 0 ||
        access(path, F_OK) < 0)
        return 0;
    return key_read(path, out, err);
}

static int sandbox_learn(struct verification *verification, const json_t *object, struct error *err)
{
    if (!*verification->sandbox.text && sandbox_id_parse(field_text(object, "sandbox_id"), &verification->sandbox) < 0)
        return error_refuse(err, ERROR_INVALID, "the log names no sandbox");
    return 0;
}

static int record_check(void *context, const json_t *record, struct error *err)
{
    struct verification *verification = context;
    int r = sandbox_learn(verification, record, err);
    return r < 0 ? r : audit_check_record(&verification->check, record, err);
}

static int file_check(const char *path, struct verification *verification, struct error *err)
{
    CLEANUP(fclosep) FILE *file = fopen(strcmp(path, "-") == 0 ? "/dev/stdin" : path, "re");
    if (!file)
        return error_errno(err, -errno, "cannot read %s", path);
    return audit_export_read(file, (struct audit_visitor){ record_check, verification }, &verification->seal, err);
}

static int server_check(const char *text, struct client **client, struct verification *verification, struct error *err)
{
    int r = lookup_open(text, client, &verification->sandbox, err);
    if (r < 0)
        return r;
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/audit", verification->sandbox.text);
    return audit_log_read(*client, &path, (struct audit_visitor){ record_check, verification }, &verification->seal,
                          err);
}

static int verdict_print(const struct verification *verification, bool as_json, struct error *err)
{
    const struct audit_check *check = &verification->check;
    if (!verification->key)
        report("no key is pinned, so this shows damage but not forgery; give the host's audit.pub with --key");
    if (!as_json) {
        printf("The audit log of %s is intact: %" PRIu64 " records, from %" PRIu64 " to %" PRIu64 ".\n",
               check->sandbox_id, check->count, check->first_seq, check->last_seq);
        return 0;
    }
    json_auto_t *result = json_pack("{ss sI sI sI sb}", "sandbox_id", check->sandbox_id, "records",
                                    (json_int_t)check->count, "first_seq", (json_int_t)check->first_seq, "last_seq",
                                    (json_int_t)check->last_seq, "key_is_pinned", verification->key != NULL);
    return print_json(result, err);
}

static int run_verify(const struct arguments *args, struct error *err)
{
    const char *path = arguments_text(args, &option_file, NULL);
    if (!path == !args->operands[0])
        return error_refuse(err, ERROR_INVALID, "give either a sandbox or --file");

    CLEANUP(client_freep) struct client *client = NULL;
    CLEANUP(verification_clear) struct verification verification = { 0 };
    verification.check.sandbox_id = verification.sandbox.text;
    int r = path ? file_check(path, &verification, err) : server_check(args->operands[0], &client, &verification, err);
    if (r == 0)
        r = sandbox_learn(&verification, verification.seal, err);
    if (r == 0)
        r = key_find(args, client, &verification.key, err);
    if (r == 0)
        r = audit_check_seal(&verification.check, verification.seal, verification.key, err);
    return r < 0 ? r : verdict_print(&verification, arguments_has(args, &option_json), err);
}

const struct command command_audit_verify = {
    .name = "audit verify",
    .operands = "[SANDBOX]",
    .summary = "Check that an audit log is whole and unaltered",
    .description = "It finds an altered or missing record, a cut tail and a recomputed chain, and then exits with 1.",
    .options = COMMAND_OPTIONS(&option_file, &option_key, &option_json),
    .operands_max = 1,
    .run = run_verify,
};
