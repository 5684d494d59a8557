#include "lib/cleanup.h"
#include "lib/service.h"
#include "services/credbroker/broker.h"
#include "services/credbroker/store.h"

#include <sys/prctl.h>

/* A lease may hold one while a token is minted. */
#define THREADS_MAX 64

static struct settings {
    const char *state_dir;
    const char *master_key_file;
} settings;

static const struct config_key keys[] = {
    { "state_dir", CONFIG_TEXT, offsetof(struct settings, state_dir), .fallback = "/var/lib/berth/broker" },
    { "master_key_file", CONFIG_TEXT, offsetof(struct settings, master_key_file) },
};

static const struct config_key egress_keys[] = { EGRESS_CONFIG_KEYS };

static const struct bus_method methods[] = {
    { "key_add", &bus__key_add_request__descriptor, handle_key_add },
    { "secret_create", &bus__secret_request__descriptor, handle_secret_create },
    { "secret_rotate", &bus__secret_request__descriptor, handle_secret_rotate },
    { "secret_get", &bus__secret_request__descriptor, handle_secret_get },
    { "secret_delete", &bus__secret_request__descriptor, handle_secret_delete },
    { "secret_list", &bus__secret_list_request__descriptor, handle_secret_list },
    { "grants_set", &bus__grants_request__descriptor, handle_grants_set },
    { "revocations", &bus__revocations_request__descriptor, handle_revocations },
    { "lease", &bus__lease_request__descriptor, handle_lease },
};

/* What needs the privileges that the service was started with. */
static int outside_files_read(struct broker *broker, const struct service *service, struct error *err)
{
    static struct egress_settings egress;
    struct config_section section = { "gateway", egress_keys, ARRAY_SIZE(egress_keys), &egress, .is_partial = true };
    int r = service_read_section(service, &section, err);
    if (r == 0)
        r = minter_init(&broker->minter, &egress, err);
    if (r == 0 && *settings.master_key_file)
        r = master_key_read(settings.master_key_file, &broker->master_key, err);
    return r;
}

static int broker_open(struct broker *broker, struct service *service, struct error *err)
{
    int r = outside_files_read(broker, service, err);
    if (r == 0)
        r = service_drop_privileges(service, err);
    if (r == 0 && prctl(PR_SET_DUMPABLE, 0) < 0)
        r = error_errno(err, -errno, "cannot forbid core dumps");
    if (r == 0)
        r = store_open(settings.state_dir, &broker->store, err);
    if (r == 0 && !*settings.master_key_file)
        r = master_key_ensure(settings.state_dir, &broker->master_key, err);
    if (r == 0)
        r = service_connect(service, err);
    broker->bus = service->bus;
    return r < 0 ? r : keys_publish(broker, err);
}

int main(int argc, char **argv)
{
    static struct service service;
    static struct broker broker;
    struct error err = { 0 };
    service_init(&service, "berth-credbroker", argc, argv,
                 &(struct config_section){ "broker", keys, ARRAY_SIZE(keys), &settings });

    int r = broker_open(&broker, &service, &err);
    if (r == 0)
        r = bus_serve(service.bus, SUBJECT_BROKER, methods, ARRAY_SIZE(methods), THREADS_MAX, &broker, &err);
    if (r == 0)
        service_run(&service);
    service_exit(r, &err);
}
