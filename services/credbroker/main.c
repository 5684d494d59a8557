#include "lib/cleanup.h"
#include "lib/egress/members.h"
#include "lib/service.h"
#include "services/credbroker/broker.h"
#include "services/credbroker/copies.h"
#include "services/credbroker/oauth.h"
#include "services/credbroker/upgrade.h"

/* A lease may hold one while a tenant's server is asked. */
#define THREADS_MAX 64

static struct settings {
    const char *state_dir;
    const char *master_key_file;
    bool replace_master_key;
} settings;

static const struct config_key keys[] = {
    { "state_dir", CONFIG_TEXT, offsetof(struct settings, state_dir), .fallback = "/var/lib/berth/broker" },
    { "master_key_file", CONFIG_TEXT, offsetof(struct settings, master_key_file) },
    { "replace_master_key", CONFIG_FLAG, offsetof(struct settings, replace_master_key), .fallback = "no" },
};

static const struct config_key egress_keys[] = { EGRESS_CONFIG_KEYS };

static const struct bus_method methods[] = {
    { "key_add", &bus__key_add_request__descriptor, handle_key_add },
    { "key_revoke", &bus__key_request__descriptor, handle_key_revoke },
    { "key_list", &bus__key_request__descriptor, handle_key_list },
    { "account_create", &bus__account_request__descriptor, handle_account_create },
    { "account_update", &bus__account_request__descriptor, handle_account_update },
    { "account_get", &bus__account_request__descriptor, handle_account_get },
    { "master_rotate", &bus__empty__descriptor, handle_master_rotate },
    { "secret_create", &bus__secret_request__descriptor, handle_secret_create },
    { "secret_rotate", &bus__secret_request__descriptor, handle_secret_rotate },
    { "secret_get", &bus__secret_request__descriptor, handle_secret_get },
    { "secret_delete", &bus__secret_request__descriptor, handle_secret_delete },
    { "secret_list", &bus__secret_list_request__descriptor, handle_secret_list },
    { "vouch", &bus__grants_request__descriptor, handle_vouch },
    { "grants_set", &bus__grants_request__descriptor, handle_grants_set, .is_for_hosts = true },
    { "grants_get", &bus__revocations_request__descriptor, handle_grants_get, .is_for_hosts = true },
    { "revocations", &bus__revocations_request__descriptor, handle_revocations },
    { "lease", &bus__lease_request__descriptor, handle_lease, .is_for_hosts = true },
    { "encryption_get", &bus__encryption_request__descriptor, handle_encryption_get },
    { "encryption_set", &bus__encryption_request__descriptor, handle_encryption_set },
    { "encryption_rotate", &bus__encryption_request__descriptor, handle_encryption_rotate },
    { "encryption_withdraw", &bus__encryption_request__descriptor, handle_encryption_withdraw },
    { "encryption_restore", &bus__encryption_request__descriptor, handle_encryption_restore },
    { "data_key", &bus__data_key_request__descriptor, handle_data_key, .is_for_hosts = true },
};

/* What needs the privileges that the service was started with. */
static int outside_files_read(struct broker *broker, const struct service *service, struct error *err)
{
    static struct egress_settings egress;
    struct config_section section = { "gateway", egress_keys, ARRAY_SIZE(egress_keys), &egress, .is_partial = true };
    int r = service_read_section(service, &section, err);
    if (r == 0)
        r = outbound_init(&broker->outbound, &egress, err);
    if (r == 0 && *settings.master_key_file)
        r = master_keys_read(settings.master_key_file, &broker->keyring.masters, err);
    return r;
}

static int broker_open(struct broker *broker, struct service *service, struct error *err)
{
    broker->tokens = MEMO_INIT(TOKEN_SIZE);
    broker->keyring = (struct keyring){ &broker->store, &broker->outbound, .unwrapped = MEMO_INIT(SEAL_KEY_BYTES) };
    int r = outside_files_read(broker, service, err);
    if (r == 0)
        r = service_confine(service, err);
    if (r == 0 && (r = memo_sweeper_start(&broker->tokens, err)) == 0)
        r = memo_sweeper_start(&broker->keyring.unwrapped, err);
    if (r == 0)
        r = replica_open(settings.state_dir, &broker->store.replica, err);
    if (r == 0)
        r = upgrade_replica(broker->store.replica, err);
    if (r == 0 && !*settings.master_key_file)
        r = master_keys_ensure(settings.state_dir, &broker->keyring.masters, err);
    if (r == 0)
        r = service_connect(service, err);
    broker->outbound.bus = broker->store.bus = service->bus;
    if (r == 0)
        r = members_follow(service, err);
    if (r == 0)
        r = keyring_check_master(&broker->keyring, settings.replace_master_key, err);
    if (r == 0)
        r = store_follow(&broker->store, err);
    if (r == 0)
        r = copies_publish(&broker->store, err);
    return r < 0 ? r : upkeep_start(&broker->upkeep, &broker->store, err);
}

int main(int argc, char **argv)
{
    static struct service service;
    static struct broker broker;
    struct error err = { 0 };
    service_init(&service, SERVICE_BROKER, argc, argv,
                 &(struct config_section){ "broker", keys, ARRAY_SIZE(keys), &settings });

    int r = broker_open(&broker, &service, &err);
    if (r == 0)
        r = bus_serve(service.bus, SUBJECT_BROKER, methods, ARRAY_SIZE(methods), THREADS_MAX, &broker, &err);
    if (r == 0)
        service_run(&service);
    service_exit(r, &err);
}
