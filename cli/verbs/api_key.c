/* berth api-key: how the operator of a pool, who has no `berth up`, gets a first key. */
#include "cli/arguments.h"
#include "cli/host/access.h"
#include "cli/output/print.h"
#include "cli/pool/operator_bus.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#define TIMEOUT_MS 30000

static const struct command_option option_operator = { .name = "operator",
                                                       .help = "The key may also manage hosts and tenants" };

static int run(const struct arguments *args, struct error *err)
{
    CLEANUP(bus_freep) struct bus *bus = NULL;
    struct access access = access_new();

    int r = operator_bus_connect(args, &bus, err);
    if (r == 0)
        r = access_register(bus, &access, args->operands[0], arguments_has(args, &option_operator),
                            deadline_in(TIMEOUT_MS), err);
    if (r == 0)
        print_line("%s", access.key);
    return r;
}

const struct command command_api_key = {
    .name = "api-key",
    .operands = "TENANT",
    .summary = "Make an API key for a tenant of a pool of hosts",
    .description = "Prints the key, which is kept nowhere. A new name makes a new tenant. It asks a broker over the "
                   "bus, and so can make the first key; `berth key create` makes the rest.",
    .options = COMMAND_OPTIONS(&option_pool, &option_config, &option_operator),
    .operands_min = 1,
    .operands_max = 1,
    .run = run,
};
