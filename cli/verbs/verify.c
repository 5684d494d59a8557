#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/host/host.h"
#include "cli/host/site.h"
#include "cli/network/audit_log.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/verbs/verbs.h"
#include "lib/audit_chain.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <inttypes.h>

#define KEY_FILE_MAX_BYTES 256

static const struct command_option option_file = { "file", 0, OPTION_TEXT, "FILE",
                                                   "Check an export from `berth audit --json`" };
static const struct command_option option_parent = { "parent", 0, OPTION_TEXT, "FILE",
                                                     "An export of the log that a fork's starts from" };
static const struct command_option option_key = { "key", 0, OPTION_TEXT, "FILE",
                                                  "The host's public key (default: audit.pub in the Berth directory)" };

struct verification {
    struct sandbox_id sandbox; /* An export names its own. */
    struct audit_check check;
    json_t *seal;
    char *key; /* NULL if none is pinned. */

    json_t *origin; /* A fork's first record. */
    /* In a parent's log: the first record of its child, and whether the one that it follows was there. */
    const json_t *child_origin;
    bool has_met_child;
};

static void verification_clear(struct verification *verification)
{
    json_decref(verification->seal);
    json_decref(verification->origin);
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
    if (r == 0)
        r = audit_check_record(&verification->check, record, err);
    if (r < 0)
        return r;

    uint64_t seq = field_number(record, "seq");
    if (seq == 1 && *field_text(record, "parent_id"))
        verification->origin = json_incref((json_t *)record);
    if (!verification->child_origin || seq != field_number(verification->child_origin, "parent_seq"))
        return 0;
    if (!field_is(verification->child_origin, "prev_hash", field_text(record, "hash")))
        return error_refuse(err, ERROR_INVALID, "record %" PRIu64 " is not the one that the fork started from", seq);
    verification->has_met_child = true;
    return 0;
}

static int file_check(const char *path, struct verification *verification, struct error *err)
{
    CLEANUP(fclosep) FILE *file = fopen(strcmp(path, "-") == 0 ? "/dev/stdin" : path, "re");
    if (!file)
        return error_errno(err, -errno, "cannot read %s", path);
    return audit_export_read(file, (struct audit_visitor){ record_check, verification }, &verification->seal, err);
}

static int server_check(struct client *client, struct verification *verification, struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/audit", verification->sandbox.text);
    return audit_log_read(client, &path, (struct audit_visitor){ record_check, verification }, &verification->seal,
                          err);
}

/* From the export at `path`, or else from the server. */
static int log_check(const char *path, struct client *client, const char *key, struct verification *verification,
                     struct error *err)
{
    verification->check.sandbox_id = verification->sandbox.text;
    int r = path ? file_check(path, verification, err) : server_check(client, verification, err);
    if (r == 0)
        r = sandbox_learn(verification, verification->seal, err);
    return r < 0 ? r : audit_check_seal(&verification->check, verification->seal, key, err);
}

/* Checks the parent's log too. `is_linked` stays false if the record that the fork started from is not to be had. */
static int parent_check(const char *path, struct client *client, const struct verification *child, bool *is_linked,
                        struct error *err)
{
    if (!child->origin)
        return path ? error_refuse(err, ERROR_INVALID, "--parent was given, but the log does not start with a fork")
                    : 0;
    if (!path && !client)
        return 0;
    CLEANUP(verification_clear) struct verification parent = { .child_origin = child->origin };
    if (sandbox_id_parse(field_text(child->origin, "parent_id"), &parent.sandbox) < 0)
        return error_refuse(err, ERROR_INVALID, "record 1 has a malformed parent_id");

    int r = log_check(path, client, child->key, &parent, err);
    if (r < 0 && !path && err->kind == ERROR_NOT_FOUND)
        return 0;
    uint64_t seq = field_number(child->origin, "parent_seq");
    if (r == 0 && field_number(parent.seal, "last_seq") < seq)
        r = error_refuse(err, ERROR_INVALID, "it ends before record %" PRIu64 ", which the fork started from", seq);
    if (r < 0)
        return error_wrap(err, r, "in the log of its parent, %s", parent.sandbox.text);
    *is_linked = parent.has_met_child;
    return 0;
}

static int verdict_print(const struct verification *verification, bool is_linked, bool as_json, struct error *err)
{
    const struct audit_check *check = &verification->check;
    const json_t *origin = verification->origin;
    if (!verification->key)
        report("no key is pinned, so this shows damage but not forgery; give the host's audit.pub with --key");
    if (origin && !is_linked)
        report("its start was not compared with its parent's log, which has been pruned or needs --parent");
    if (!as_json) {
        print_line("The audit log of %s is intact: %" PRIu64 " records, from %" PRIu64 " to %" PRIu64 ".",
                   check->sandbox_id, check->count, check->first_seq, check->last_seq);
        if (is_linked)
            print_line("It follows record %" PRIu64 " of its parent, %s.", field_number(origin, "parent_seq"),
                       field_text(origin, "parent_id"));
        return 0;
    }
    json_auto_t *result = json_pack("{ss sI sI sI sb sO? sb}", "sandbox_id", check->sandbox_id, "records",
                                    (json_int_t)check->count, "first_seq", (json_int_t)check->first_seq, "last_seq",
                                    (json_int_t)check->last_seq, "key_is_pinned", verification->key != NULL,
                                    "parent_id", json_object_get(origin, "parent_id"), "follows_parent", is_linked);
    return print_json(result, err);
}

static int run_verify(const struct arguments *args, struct error *err)
{
    const char *path = arguments_text(args, &option_file, NULL);
    if (!path == !args->operands[0])
        return usage_refuse(err, "give either a sandbox or --file");

    CLEANUP(client_freep) struct client *client = NULL;
    CLEANUP(verification_clear) struct verification verification = { 0 };
    bool is_linked = false;
    int r = path ? 0 : lookup_open(args->operands[0], &client, &verification.sandbox, err);
    if (r == 0)
        r = key_find(args, client, &verification.key, err);
    if (r == 0)
        r = log_check(path, client, verification.key, &verification, err);
    if (r == 0)
        r = parent_check(arguments_text(args, &option_parent, NULL), client, &verification, &is_linked, err);
    return r < 0 ? r : verdict_print(&verification, is_linked, arguments_has(args, &option_json), err);
}

const struct command command_audit_verify = {
    .name = "audit verify",
    .operands = "[SANDBOX]",
    .summary = "Check that an audit log is whole and unaltered",
    .description = "It finds an altered or missing record, a cut tail and a recomputed chain, and then exits with 1. "
                   "A fork's log must also follow from its parent's.",
    .options = COMMAND_OPTIONS(&option_file, &option_parent, &option_key, &option_json),
    .operands_max = 1,
    .run = run_verify,
};
