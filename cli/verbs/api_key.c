/* berth api-key: how the operator of a pool, who has no `berth up`, lets a tenant in. */
#include "cli/arguments.h"
#include "cli/host/access.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/service.h"

#define TIMEOUT_MS 30000

static const struct command_option option_config = {
    .name = "config",
    .type = OPTION_TEXT,
    .value_name = "FILE",
    .help = "The services' INI file, for its [bus] section",
};
static const struct command_option option_operator = { .name = "operator", .help = "The key may also manage hosts" };

static int run(const struct arguments *args, struct error *err)
{
    struct service settings = { 0 };
    struct config_section section = service_bus_section(&settings);
    CLEANUP(config_freep) struct config *config = NULL;
    CLEANUP(bus_freep) struct bus *bus = NULL;
    struct access access = access_new();

    int r = config_load(arguments_text(args, &option_config, NULL), &section, 1, &config, err);
    if (r == 0)
        r = bus_connect(settings.bus_url, settings.bus_password, deadline_in(BUS_ABSENCE_MS), &bus, err);
    if (r == 0)
        r = access_register(bus, &access, args->operands[0], arguments_has(args, &option_operator),
                            deadline_in(TIMEOUT_MS), err);
    if (r == 0)
        puts(access.key);
    return r;
}

const struct command command_api_key = {
    .name = "api-key",
    .operands = "TENANT",
    .summary = "Make an API key for a tenant of a pool of hosts",
    .description = "Prints the key, which is kept nowhere. A new name makes a new tenant. It asks a broker over the "
                   "bus, so it needs bus.url and bus.password.",
    .options = COMMAND_OPTIONS(&option_config, &option_operator),
    .operands_min = 1,
    .operands_max = 1,
    .run = run,
};
