/* The command lines of the verbs that cli/host/ carries out. */
#include "cli/host/host.h"
#include "cli/arguments.h"
#include "cli/verbs/verbs.h"

static const struct command_option option_dir = {
    .name = "dir",
    .type = OPTION_TEXT,
    .value_name = "DIR",
    .help = "The directory that holds this Berth's state",
};
static const struct command_option option_port = {
    .name = "port",
    .type = OPTION_TEXT,
    .value_name = "N",
    .help = "The API's port, on loopback",
};
static const struct command_option option_force = {
    .name = "force",
    .letter = 'f',
    .help = "End the VMs of sandboxes that cannot be suspended",
};

static const char *dir_of(const struct arguments *args)
{
    return arguments_text(args, &option_dir, NULL);
}

static int run_up(const struct arguments *args, struct error *err)
{
    return host_up(dir_of(args), arguments_text(args, &option_port, NULL), err);
}

static int run_down(const struct arguments *args, struct error *err)
{
    return host_down(dir_of(args), arguments_has(args, &option_force), err);
}

static int run_env(const struct arguments *args, struct error *err)
{
    return host_env(dir_of(args), err);
}

static int run_status(const struct arguments *args, struct error *err)
{
    return host_status(dir_of(args), arguments_has(args, &option_json), err);
}

static int run_doctor(const struct arguments *args, struct error *err)
{
    return host_doctor(dir_of(args), arguments_has(args, &option_json), err);
}

const struct command command_up = {
    .name = "up",
    .summary = "Start Berth on this host",
    .description = "Returns when a sandbox can be created. Needs root.",
    .options = COMMAND_OPTIONS(&option_dir, &option_port),
    .run = run_up,
};

const struct command command_down = {
    .name = "down",
    .summary = "Suspend every sandbox and stop Berth",
    .description = "The next `berth up` has them all again. Needs root.",
    .options = COMMAND_OPTIONS(&option_dir, &option_force),
    .run = run_down,
};

const struct command command_env = {
    .name = "env",
    .summary = "Print the variables that point clients at this host",
    .description = "Use it as: eval \"$(berth env)\"",
    .options = COMMAND_OPTIONS(&option_dir),
    .run = run_env,
};

const struct command command_status = {
    .name = "status",
    .summary = "Show the services on this host",
    .options = COMMAND_OPTIONS(&option_dir, &option_json),
    .run = run_status,
};

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check this host, and name the fix for what it lacks",
    .options = COMMAND_OPTIONS(&option_dir, &option_json),
    .run = run_doctor,
};
