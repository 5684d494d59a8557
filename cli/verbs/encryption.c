/* berth encryption: the key that a tenant brings. */
#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/prompt.h"
#include "cli/verbs/verbs.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/seal.h"

#include <openssl/crypto.h>

#define KEY_PATH "/v1/encryption-key"

static const struct command_option option_vault = { "vault", .type = OPTION_TEXT, .value_name = "ADDRESS",
                                                    .help = "Keep the key in the Vault at this https address" };
static const struct command_option option_name = { "vault-key", .type = OPTION_TEXT, .value_name = "NAME",
                                                   .help = "The key's name in the transit engine" };
static const struct command_option option_mount = { "vault-mount", .type = OPTION_TEXT, .value_name = "PATH",
                                                    .help = "Where that engine is mounted (transit)" };
static const struct command_option option_namespace = { "vault-namespace", .type = OPTION_TEXT, .value_name = "PATH",
                                                        .help = "The Vault's namespace" };
static const struct command_option option_rewrap = { "rewrap",
                                                     .help = "Move to the newest version of the same key in Vault" };

#define VAULT_OPTIONS &option_vault, &option_name, &option_mount, &option_namespace

struct verb {
    const char *method, *path;
    bool takes_key;
    bool takes_token_alone;
};

static struct cell cell_key(const json_t *row, const char *key)
{
    const json_t *vault = json_object_get(row, "vault");
    if (!json_is_object(vault))
        return cell_format("%s", field_text(row, key));
    return cell_format("%s/%s at %s", field_text(vault, "mount"), field_text(vault, "key"),
                       field_text(vault, "address"));
}

static const struct column columns[] = {
    { "STATE", "state" },
    { "TYPE", "type" },
    { "KEY", "fingerprint", cell_key },
    { "VERSION", "version", cell_number },
    { "UPDATED", "updated_at", cell_age },
    { 0 },
};

static int key_read(json_t **body, struct error *err)
{
    json_auto_t *text = NULL;
    int r = prompt_secret("Key", &text, err);
    if (r < 0)
        return r;
    CLEANUP(seal_key_clear) struct seal_key key = { 0 };
    CLEANUP(plain_clear) struct buffer encoded = { 0 };
    size_t size = 0;
    if (!OPENSSL_hexstr2buf_ex(key.bytes, sizeof key.bytes, &size, json_string_value(text), '\0') ||
        size != sizeof key.bytes)
        return error_refuse(err, ERROR_INVALID, "the key must be 64 hex digits, as `openssl rand -hex 32` prints");
    if (base64_encode(key.bytes, size, &encoded) == 0)
        *body = json_pack("{ss}", "key", encoded.data);
    return *body ? 0 : error_no_memory(err);
}

static int token_read(const struct arguments *args, json_t **body, struct error *err)
{
    json_auto_t *token = NULL;
    int r = prompt_secret("Vault token", &token, err);
    if (r < 0)
        return r;
    *body = json_pack("{s{ss* ss* ss* ss* sO}}", "vault", "address", arguments_text(args, &option_vault, NULL), "key",
                      arguments_text(args, &option_name, NULL), "mount", arguments_text(args, &option_mount, NULL),
                      "namespace", arguments_text(args, &option_namespace, NULL), "token", token);
    return *body ? 0 : error_refuse(err, ERROR_INVALID, "the Vault's names must be text");
}

static int body_read(struct client *client, const struct arguments *args, json_t **body, struct error *err)
{
    const struct verb *verb = args->command->data;
    bool is_vault = arguments_has(args, &option_vault) || arguments_has(args, &option_name) ||
                    arguments_has(args, &option_mount) || arguments_has(args, &option_namespace);
    if (is_vault && !(arguments_has(args, &option_vault) && arguments_has(args, &option_name)))
        return usage_refuse(err, "a key in Vault needs both --vault and --vault-key");
    if (arguments_has(args, &option_rewrap))
        return is_vault ? usage_refuse(err, "--rewrap keeps the key, so it cannot go with --vault") : 0;

    if (!is_vault && verb->takes_token_alone) {
        json_auto_t *present = NULL;
        int r = call_get(client, KEY_PATH, &present, err);
        if (r < 0)
            return r;
        is_vault = json_is_object(json_object_get(present, "vault"));
    }
    return is_vault ? token_read(args, body, err) : key_read(body, err);
}

static int run(const struct arguments *args, struct error *err)
{
    const struct verb *verb = args->command->data;
    if (args->operand_count > 0)
        return error_refuse(err, ERROR_INVALID,
                            "a key or a token is read from standard input, since other users can see a command line");
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *body = NULL;
    json_auto_t *key = NULL;
    int r = client_open(&client, err);
    if (r == 0 && verb->takes_key)
        r = body_read(client, args, &body, err);
    if (r == 0)
        r = call_json(client, (struct api_request){ .method = verb->method, .path = verb->path, .json = body }, &key,
                      err);
    if (r < 0 || arguments_has(args, &option_json))
        return r < 0 ? r : print_json(key, err);
    json_auto_t *rows = json_pack("[O]", key);
    return print_list(args, columns, rows, err);
}

const struct command command_encryption_show = {
    .name = "encryption show",
    .summary = "Describe your encryption key",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run,
    .data = &(const struct verb){ "GET", KEY_PATH },
};

const struct command command_encryption_set = {
    .name = "encryption set",
    .summary = "Bring a key that seals your stored sandboxes and secrets",
    .description =
        "Standard input, or a prompt, gives the key as 64 hex digits, or with --vault a token. Keep the key: "
        "once it is withdrawn, nothing that it sealed can be read without it.",
    .options = COMMAND_OPTIONS(VAULT_OPTIONS, &option_json),
    .operands_max = OPERANDS_UNLIMITED,
    .run = run,
    .data = &(const struct verb){ "PUT", KEY_PATH, .takes_key = true },
};

const struct command command_encryption_rotate = {
    .name = "encryption rotate",
    .summary = "Replace your encryption key",
    .description = "The new key is given as to `encryption set`, and may be of the other kind. No data is rewritten.",
    .options = COMMAND_OPTIONS(VAULT_OPTIONS, &option_rewrap, &option_json),
    .operands_max = OPERANDS_UNLIMITED,
    .run = run,
    .data = &(const struct verb){ "POST", KEY_PATH "/rotate", .takes_key = true },
};

const struct command command_encryption_withdraw = {
    .name = "encryption withdraw",
    .summary = "Make Berth forget your encryption key",
    .description = "Until it is restored, no sealed sandbox wakes and no secret can be used.",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run,
    .data = &(const struct verb){ "POST", KEY_PATH "/withdraw" },
};

const struct command command_encryption_restore = {
    .name = "encryption restore",
    .summary = "Give back a withdrawn key, or a new token for its Vault",
    .description = "It comes from standard input, or from a prompt. The options are only for a Vault that has moved.",
    .options = COMMAND_OPTIONS(VAULT_OPTIONS, &option_json),
    .operands_max = OPERANDS_UNLIMITED,
    .run = run,
    .data = &(const struct verb){ "POST", KEY_PATH "/restore", .takes_key = true, .takes_token_alone = true },
};
