#include "cli/pool/operator_bus.h"

#include "cli/pool/authority.h"
#include "lib/cleanup.h"
#include "lib/text.h"

const struct command_option option_pool = { "pool", 0, OPTION_TEXT, "DIR",
                                            "The pool's directory (default: " POOL_DEFAULT_DIR ")" };
const struct command_option option_config = { "config", 0, OPTION_TEXT, "FILE",
                                              "In the place of a pool's directory, an INI file with a [bus] section" };

const char *pool_dir_of(const struct arguments *args)
{
    return arguments_text(args, &option_pool, POOL_DEFAULT_DIR);
}

int operator_bus_connect(const struct arguments *args, struct bus **out, struct error *err)
{
    struct path own;
    text_format(own.text, sizeof own.text, "%s/berth.ini", pool_dir_of(args));
    bool has_pool = arguments_has(args, &option_pool) || access(own.text, F_OK) == 0;

    struct bus_access way = { 0 };
    struct config_section section = bus_access_section(&way);
    CLEANUP(config_freep) struct config *config = NULL;
    int r = config_load(arguments_text(args, &option_config, has_pool ? own.text : NULL), &section, 1, &config, err);
    if (r == 0)
        r = bus_access_load(&way, BUS_USER_OPERATOR, NULL, err);
    if (r == 0)
        r = bus_connect(&way, deadline_in(BUS_ABSENCE_MS), out, err);
    free(way.roots);
    return r;
}
