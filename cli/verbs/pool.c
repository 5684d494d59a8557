/* `berth pool ...`: making a pool, and deciding which machines are in it. */
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/pool/invitation.h"
#include "cli/pool/operator_bus.h"
#include "cli/pool/roots.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/host_name.h"
#include "lib/master_keys.h"
#include "lib/text.h"

#include <arpa/inet.h>

#define BUS_PORT 4222
#define BUS_PORT_MAX 63535

static const struct command_option option_bus = { "bus", 0, OPTION_TEXT, "HOST[:PORT]",
                                                  "Where a node of the bus is, by name or IPv4 address" };
static const struct command_option option_role = { "role", 0, OPTION_TEXT, "ROLE",
                                                   "host (the default), bus, api, scheduler, broker, control or all" };
static const struct command_option option_older = { "older", .help = "Spare its newest invitation" };

static const char shared_settings[] = "; Every machine gets these when it joins. See configuration.md.\n\n"
                                      "; With a [store] in hosts.ini, this lets sandboxes outlive their host.\n"
                                      "[host]\n; lease = 30s\n\n"
                                      "[api]\n; listen = 0.0.0.0:443\n; tls_certificate = /etc/berth/api/chain.pem\n"
                                      "; tls_key = /etc/berth/api/key.pem\n\n"
                                      "[metrics]\n; api = 0.0.0.0:9701\n; scheduler = 0.0.0.0:9702\n"
                                      "; broker = 0.0.0.0:9703\n; worker = 0.0.0.0:9704\n; gateway = 0.0.0.0:9705\n";
static const char host_settings[] = "; Only hosts get these.\n\n"
                                    "[store]\n; url = https://s3.example.com/berth\n; access_key =\n; secret_key =\n\n"
                                    "[worker]\n; warm_pool = 8\n";

static int server_parse(const char *text, json_t **out, struct error *err)
{
    const char *colon = strchrnul(text, ':');
    char given[HOST_NAME_SIZE], name[HOST_NAME_SIZE];
    uint64_t port = BUS_PORT;
    bool is_valid = text_format(given, sizeof given, "%.*s", (int)(colon - text), text) == 0 &&
                    (!*colon || (text_to_u64(colon + 1, BUS_PORT_MAX, &port) == 0 && port > 0));
    bool is_address = is_valid && inet_pton(AF_INET, given, &(in_addr_t){ 0 }) == 1;
    if (!is_address && (!is_valid || host_name_normalize(given, strlen(given), name) < 0))
        return usage_refuse(err, "--bus: \"%s\" is not a name or an IPv4 address, with a port up to %d", text,
                            BUS_PORT_MAX);
    *out = json_pack("{ss si}", "host", is_address ? given : name, "port", (int)port);
    return *out ? 0 : error_no_memory(err);
}

/* The count of the list if it is not there. */
static size_t server_find(const json_t *servers, const json_t *server)
{
    size_t i = 0;
    while (i < json_array_size(servers) && !json_equal(json_array_get(servers, i), server))
        i++;
    return i;
}

static int servers_parse(const struct arguments *args, json_t *servers, struct error *err)
{
    size_t position = 0;
    const char *text = arguments_has(args, &option_bus) ? arguments_next(args, &option_bus, &position) : "127.0.0.1";
    for (; text; text = arguments_next(args, &option_bus, &position)) {
        json_auto_t *server = NULL;
        int r = server_parse(text, &server, err);
        if (r < 0)
            return r;
        if (server_find(servers, server) < json_array_size(servers))
            return usage_refuse(err, "--bus: %s is given twice", text);
        if (json_array_append(servers, server) < 0)
            return error_no_memory(err);
    }
    if (json_array_size(servers) == 2 || json_array_size(servers) > BUS_SERVERS_MAX)
        return usage_refuse(err, "a bus has one node, or from 3 to %d", BUS_SERVERS_MAX);
    return 0;
}

/* A file that is there already is the operator's. */
static int file_offer(const struct authority *pool, const char *name, const char *text, struct error *err)
{
    return access(authority_path(pool, name).text, F_OK) == 0 ? 0 : authority_write(pool, name, json_string(text), err);
}

static int files_write(struct authority *pool, struct error *err)
{
    json_auto_t *urls = authority_urls(pool);
    if (!urls)
        return error_no_memory(err);
    int r = master_keys_offer(authority_path(pool, "master.key").text, err);
    if (r == 0 && (r = file_offer(pool, "shared.ini", shared_settings, err)) == 0)
        r = file_offer(pool, "hosts.ini", host_settings, err);
    if (r == 0)
        r = authority_write(pool, BUS_USER_OPERATOR ".creds", authority_admit(pool, BUS_USER_OPERATOR, NULL, NULL),
                            err);
    if (r == 0)
        r = authority_write(pool, POOL_SYSTEM_USER ".creds", authority_admit(pool, POOL_SYSTEM_USER, NULL, NULL), err);
    if (r < 0)
        return r;
    return authority_write(pool, "berth.ini",
                           json_sprintf("[bus]\nurl = %s\nca_file = \"%s/ca.pem\"\ncredentials_dir = \"%s\"\n",
                                        json_string_value(urls), pool->dir, pool->dir),
                           err);
}

static int run_init(const struct arguments *args, struct error *err)
{
    json_auto_t *servers = json_array();
    CLEANUP(authority_clear) struct authority pool = AUTHORITY_INIT;
    int r = servers_parse(args, servers, err);
    if (r == 0)
        r = authority_create(pool_dir_of(args), TAKE(servers), &pool, err);
    if (r == 0 && (r = roots_add(&pool, err)) == 0 && (r = roots_use(&pool, err)) == 0)
        r = files_write(&pool, err);
    if (r < 0 || (r = authority_save(&pool, err)) < 0)
        return r;
    print_line("The pool's keys are in %s. Keep a copy: whoever has them controls the pool.", pool.dir);
    print_line("Edit shared.ini and hosts.ini there, then let each machine in with `berth pool invite`.");
    return 0;
}

static int server_choose(const struct arguments *args, const struct authority *pool, size_t *out, struct error *err)
{
    json_auto_t *server = NULL;
    int r = arguments_has(args, &option_bus) ? server_parse(arguments_text(args, &option_bus, ""), &server, err) : 0;
    *out = !server && json_array_size(pool->servers) == 1 ? 0 : server_find(pool->servers, server);
    if (r < 0 || *out < json_array_size(pool->servers))
        return r;
    json_auto_t *urls = authority_urls(pool);
    return error_refuse(err, ERROR_INVALID, "say with --bus which node this machine is: %s", json_string_value(urls));
}

static int run_invite(const struct arguments *args, struct error *err)
{
    const char *machine = args->operands[0];
    if (!name_is_valid(machine))
        return usage_refuse(err, "a machine's name is 1 to %d letters, digits, - and _", NAME_SIZE - 1);
    unsigned roles = arguments_has(args, &option_role) ? 0 : 1U << MACHINE_HOST;
    size_t position = 0, server = 0;
    for (const char *word; (word = arguments_next(args, &option_role, &position)); roles |= machine_roles_of(word))
        if (!machine_roles_of(word))
            return usage_refuse(err, "--role: \"%s\" is not %s", word, option_role.help);

    CLEANUP(authority_clear) struct authority pool = AUTHORITY_INIT;
    json_auto_t *invitation = NULL;
    int r = authority_open(pool_dir_of(args), &pool, err);
    if (r == 0 && roles & 1U << MACHINE_BUS)
        r = server_choose(args, &pool, &server, err);
    if (r == 0 && (r = invitation_make(&pool, machine, roles, server, &invitation, err)) == 0)
        r = authority_save(&pool, err);
    return r < 0 ? r : print_json_line(invitation, err);
}

static struct cell cell_standing(const json_t *row, const char *key)
{
    return cell_format("%s", field_flag(row, key) ? "revoked" : "valid");
}

static int run_ls(const struct arguments *args, struct error *err)
{
    static const struct column columns[] = {
        { "MACHINE", "machine" },
        { "ROLE", "role" },
        { "INVITED", "invited_at", cell_age },
        { "CREDENTIALS", "revoked", cell_standing },
        { 0 },
    };
    CLEANUP(authority_clear) struct authority pool = AUTHORITY_INIT;
    int r = authority_open(pool_dir_of(args), &pool, err);
    return r < 0 ? r : print_list(args, columns, pool.users, err);
}

static int run_revoke(const struct arguments *args, struct error *err)
{
    CLEANUP(authority_clear) struct authority pool = AUTHORITY_INIT;
    int r = authority_open(pool_dir_of(args), &pool, err);
    if (r < 0)
        return r;
    const char *newest = NULL;
    bool keeps_certificate = false;
    for (size_t i = json_array_size(pool.users); i-- > 0;) {
        json_t *user = json_array_get(pool.users, i);
        if (!field_is(user, "machine", args->operands[0]))
            continue;
        newest = newest ? newest : field_text(user, "invitation");
        bool is_spared = arguments_has(args, &option_older) && field_is(user, "invitation", newest);
        bool is_node = !*field_text(user, "key");
        keeps_certificate |= is_node && !arguments_has(args, &option_older);
        if (!is_spared && !is_node && json_object_set_new(user, "revoked", json_true()) < 0)
            return error_no_memory(err);
    }
    if (!newest)
        return error_refuse(err, ERROR_NOT_FOUND, "no machine \"%s\" has credentials: see `berth pool ls`",
                            args->operands[0]);
    r = authority_save(&pool, err);
    if (r == 0 && (r = authority_announce(&pool, err)) < 0)
        return error_wrap(err, r, "it is not yet in force, so run this again");
    if (r == 0 && keeps_certificate)
        return error_refuse(err, ERROR_PRECONDITION,
                            "its services are shut out, but it can still be a node of the bus until the root is "
                            "replaced: see `berth pool root`");
    if (r == 0)
        print_line("%s", args->operands[0]);
    return r;
}

static int run_root(const struct arguments *args, struct error *err)
{
    static const struct {
        const char *word;
        int (*run)(const struct authority *pool, struct error *err);
        const char *next;
    } steps[] = {
        { "add", roots_add, "Invite and join every machine again, then run `berth pool root use`." },
        { "use", roots_use, "Invite and join the nodes of the bus again, then run `berth pool root drop`." },
        { "drop", roots_drop, "Invite and join every machine again, and none will trust the old root." },
    };
    CLEANUP(authority_clear) struct authority pool = AUTHORITY_INIT;
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        if (strcmp(args->operands[0], steps[i].word) != 0)
            continue;
        int r = authority_open(pool_dir_of(args), &pool, err);
        if (r == 0 && (r = steps[i].run(&pool, err)) == 0)
            print_line("%s", steps[i].next);
        return r;
    }
    return usage_refuse(err, "\"%s\" is not add, use or drop", args->operands[0]);
}

const struct command command_pool_init = {
    .name = "pool init",
    .summary = "Make the keys of a new pool, with a locked bus",
    .description = "Give --bus once for each node: one, or three or more. The default is one, on 127.0.0.1. Nodes of a "
                   "cluster also talk to one another on their port plus 2000.",
    .options = COMMAND_OPTIONS(&option_bus, &option_pool),
    .run = run_init,
};

const struct command command_pool_invite = {
    .name = "pool invite",
    ONE_OPERAND("MACHINE"),
    .summary = "Print what a machine needs for `berth host join`",
    .description = "The output holds new credentials: treat it as a secret. A host goes by this name. Give --role once "
                   "for each; control is api, scheduler and broker.",
    .options = COMMAND_OPTIONS(&option_role, &option_bus, &option_pool),
    .run = run_invite,
};

const struct command command_pool_ls = {
    .name = "pool ls",
    .alias = "pool list",
    .summary = "List the credentials that machines have been given",
    .options = COMMAND_OPTIONS(&option_pool, &option_json),
    .run = run_ls,
};

const struct command command_pool_revoke = {
    .name = "pool revoke",
    ONE_OPERAND("MACHINE"),
    .summary = "Shut a machine's services out of the bus, at once",
    .options = COMMAND_OPTIONS(&option_older, &option_pool),
    .run = run_revoke,
};

const struct command command_pool_root = {
    .name = "pool root",
    ONE_OPERAND("add|use|drop"),
    .summary = "Take a step in replacing the root of the bus's certificates",
    .options = COMMAND_OPTIONS(&option_pool),
    .run = run_root,
};
