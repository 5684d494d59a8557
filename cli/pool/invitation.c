#include "cli/pool/invitation.h"

#include "cli/client/field.h"
#include "cli/pool/roots.h"
#include "lib/buffer.h"
#include "lib/bus_access.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/text.h"

#include <arpa/inet.h>

#define ETC INVITATION_ROOT_MARK "/etc/berth"
#define BUS_STATE INVITATION_ROOT_MARK "/var/lib/berth/bus"
#define ROUTE_PORT_OFFSET 2000
#define TLS_FILES "cert_file: \"" ETC "/bus.pem\", key_file: \"" ETC "/bus.pem\""
#define HAS(role) (1U << MACHINE_##role)

const struct machine_role_facts machine_roles[MACHINE_ROLE_COUNT] = {
    [MACHINE_BUS] = { "bus", { "berth-bus" } },
    [MACHINE_BROKER] = { BUS_USER_BROKER, { "berth-credbroker" } },
    [MACHINE_SCHEDULER] = { BUS_USER_SCHEDULER, { "berth-scheduler" } },
    [MACHINE_API] = { BUS_USER_API, { "berth-api" } },
    [MACHINE_HOST] = { BUS_USER_HOST, { "berth-gateway", "berth-vmm-worker" } },
};

static const char *const file_names[] = { "berth.ini", "ca.pem",       "master.key",      "nats.conf", "bus.pem",
                                          "api.creds", "broker.creds", "scheduler.creds", "host.creds" };

unsigned machine_roles_of(const char *word)
{
    for (enum machine_role role = 0; role < MACHINE_ROLE_COUNT; role++)
        if (strcasecmp(word, machine_roles[role].name) == 0)
            return 1U << role;
    if (strcasecmp(word, "control") == 0)
        return HAS(BROKER) | HAS(SCHEDULER) | HAS(API);
    return strcasecmp(word, "all") == 0 ? (1U << MACHINE_ROLE_COUNT) - 1 : 0;
}

static int file_put(json_t *files, const char *name, json_t *text, struct error *err)
{
    return json_object_set_new(files, name, text) < 0 ? error_no_memory(err) : 0;
}

static int file_copy(const struct authority *pool, json_t *files, const char *name, struct error *err)
{
    json_t *text = NULL;
    int r = authority_read(pool, name, &text, err);
    return r < 0 ? r : file_put(files, name, text, err);
}

static int settings_add(const struct authority *pool, const char *machine, unsigned roles, json_t *files,
                        struct error *err)
{
    json_auto_t *urls = authority_urls(pool);
    json_auto_t *shared = NULL;
    json_auto_t *of_hosts = NULL;
    int r = urls ? authority_read(pool, "shared.ini", &shared, err) : error_no_memory(err);
    if (r < 0 || (roles & HAS(HOST) && (r = authority_read(pool, "hosts.ini", &of_hosts, err)) < 0))
        return r;
    return file_put(files, "berth.ini",
                    json_sprintf("; `berth host join` writes this file. This machine's own settings go in local.env.\n"
                                 "[bus]\nurl = %s\nca_file = \"" ETC "/ca.pem\"\ncredentials_dir = \"" ETC "\"\n\n"
                                 "[host]\nname = %s\n\n[broker]\nmaster_key_file = \"" ETC "/master.key\"\n\n%s\n%s",
                                 json_string_value(urls), machine, json_string_value(shared),
                                 of_hosts ? json_string_value(of_hosts) : ""),
                    err);
}

/* Its nodes know one another by their certificates, which the pool's root gives to nothing else. */
static int cluster_describe(const struct authority *pool, const char *listen, size_t own, struct buffer *out)
{
    unsigned port = (unsigned)field_number(json_array_get(pool->servers, own), "port");
    int r = buffer_printf(out,
                          "ping_interval: \"3s\"\nping_max: 3\ncluster {\n  name: berth\n  listen: \"%s:%u\"\n"
                          "  no_advertise: true\n  tls { " TLS_FILES ", ca_file: \"" ETC
                          "/ca.pem\", timeout: 10 }\n  routes: [\n",
                          listen, port + ROUTE_PORT_OFFSET);
    for (size_t i = 0; r == 0 && i < json_array_size(pool->servers); i++) {
        const json_t *server = json_array_get(pool->servers, i);
        if (i != own)
            r = buffer_printf(out, "    \"nats://%s:%u\"\n", field_text(server, "host"),
                              (unsigned)field_number(server, "port") + ROUTE_PORT_OFFSET);
    }
    return r < 0 ? r : buffer_printf(out, "  ]\n}\n");
}

static int bus_add(const struct authority *pool, const char *machine, size_t own, json_t *files, struct error *err)
{
    const json_t *server = json_array_get(pool->servers, own);
    const char *host = field_text(server, "host");
    const char *listen = inet_pton(AF_INET, host, &(in_addr_t){ 0 }) == 1 ? host : "0.0.0.0";
    json_auto_t *account = authority_account_token(pool, &pool->account);
    json_auto_t *system = authority_account_token(pool, &pool->system);
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (!account || !system ||
        buffer_printf(&text,
                      "server_name: \"%s\"\nlisten: \"%s:%u\"\nmax_payload: 8MB\nmax_control_line: 16384\n"
                      "tls { " TLS_FILES ", timeout: 10 }\nauthorization { timeout: 30 }\n"
                      "jetstream { store_dir: \"" BUS_STATE "\" }\noperator: \"%s\"\n"
                      "resolver { type: full, dir: \"" BUS_STATE "/accounts\", interval: \"10s\" }\n"
                      "resolver_preload {\n  %s: \"%s\"\n  %s: \"%s\"\n}\n",
                      machine, listen, (unsigned)field_number(server, "port"),
                      field_text(pool->record, "operator_token"), nkey_public(&pool->account).text,
                      json_string_value(account), nkey_public(&pool->system).text, json_string_value(system)) < 0 ||
        (json_array_size(pool->servers) > 1 && cluster_describe(pool, listen, own, &text) < 0))
        return error_no_memory(err);
    json_t *identity = NULL;
    int r = roots_issue(pool, host, &identity, err);
    if (r < 0 || (r = file_put(files, "bus.pem", identity, err)) < 0)
        return r;
    return file_put(files, "nats.conf", json_stringn((const char *)text.data, text.size), err);
}

int invitation_make(struct authority *pool, const char *machine, unsigned roles, size_t server, json_t **out,
                    struct error *err)
{
    char id[ID_SIZE];
    id_generate("", id);
    json_auto_t *files = json_object();
    json_auto_t *names = json_array();
    int r = file_copy(pool, files, "ca.pem", err);
    if (r == 0 && roles != HAS(BUS))
        r = settings_add(pool, machine, roles, files, err);
    if (r == 0 && roles & HAS(BROKER))
        r = file_copy(pool, files, "master.key", err);
    for (enum machine_role role = 0; r == 0 && role < MACHINE_ROLE_COUNT; role++) {
        const char *name = machine_roles[role].name;
        char file[NAME_SIZE];
        text_format(file, sizeof file, "%s.creds", name);
        if (!(roles & 1U << role))
            continue;
        if (json_array_append_new(names, json_string(name)) < 0)
            return error_no_memory(err);
        if (role == MACHINE_BUS && !authority_enrol(pool, name, machine, id, ""))
            return error_no_memory(err);
        r = role == MACHINE_BUS ? bus_add(pool, machine, server, files, err)
                                : file_put(files, file, authority_admit(pool, name, machine, id), err);
    }
    if (r < 0)
        return r;
    *out = json_pack("{si ss sO sO}", "format", INVITATION_FORMAT, "machine", machine, "roles", names, "files", files);
    return *out ? 0 : error_no_memory(err);
}

static bool files_are_known(json_t *files)
{
    size_t known_count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(file_names); i++)
        known_count += json_is_string(json_object_get(files, file_names[i]));
    return known_count > 0 && known_count == json_object_size(files);
}

int invitation_parse(const char *text, size_t size, struct invitation *out, struct error *err)
{
    /* An editor may have put a byte order mark before it. */
    size_t skipped = size >= 3 && memcmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    json_auto_t *document = json_loadb(text + skipped, size - skipped, JSON_REJECT_DUPLICATES, NULL);
    if (field_number(document, "format") > INVITATION_FORMAT)
        return error_refuse(err, ERROR_INVALID, "the invitation is from a newer release: upgrade this machine first");
    struct invitation read = { document, field_text(document, "machine"), 0, json_object_get(document, "files") };
    const json_t *roles = json_object_get(document, "roles");
    for (size_t i = 0; json_is_string(json_array_get(roles, i)); i++)
        read.roles |= machine_roles_of(json_string_value(json_array_get(roles, i)));
    if (field_number(document, "format") == 0 || !name_is_valid(read.machine) || !read.roles ||
        !files_are_known(read.files))
        return error_refuse(err, ERROR_INVALID, "that is not a whole invitation, as `berth pool invite` prints one");
    json_incref(document);
    *out = read;
    return 0;
}

void invitation_clear(struct invitation *invitation)
{
    json_decref(invitation->document);
}
