#include "lib/cleanup.h"
#include "lib/service.h"
#include "services/credbroker/keys.h"

struct broker_settings {
    const char *state_dir;
};

static const struct config_key keys[] = {
    { "state_dir", CONFIG_TEXT, offsetof(struct broker_settings, state_dir), .fallback = "/var/lib/berth/broker" },
};

int main(int argc, char **argv)
{
    static struct service service;
    static struct broker_settings settings;
    static struct broker broker;
    struct error err = { 0 };
    service_init(&service, "berth-credbroker", argc, argv,
                 &(struct config_section){ "broker", keys, ARRAY_SIZE(keys), &settings });

    int r = service_drop_privileges(&service, &err);
    if (r == 0)
        r = key_store_open(settings.state_dir, &broker.store, &err);
    if (r == 0)
        r = service_connect(&service, &err);
    if (r == 0)
        r = broker_start(&broker, service.bus, &err);
    if (r == 0)
        service_run(&service);
    service_exit(r, &err);
}
