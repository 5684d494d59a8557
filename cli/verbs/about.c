/* completion and manual: the command table, for shells and for man. */
#include "cli/arguments.h"
#include "cli/completion/shells.h"
#include "cli/help/manual.h"
#include "cli/verbs/verbs.h"
#include "lib/text.h"

#include <stdio.h>
#include <stdlib.h>

static int run_completion(const struct arguments *args, struct error *err)
{
    const char *script = shells_script(args->operands[0]);
    if (!script)
        return usage_refuse(err, "give bash or zsh, not \"%s\"", args->operands[0]);
    (void)fputs(script, stdout);
    return 0;
}

static int run_manual(const struct arguments *args, struct error *err)
{
    (void)args;
    /* So that a package can be built again, byte for byte. */
    const char *epoch = getenv("SOURCE_DATE_EPOCH");
    uint64_t date = (uint64_t)time(NULL);
    if (epoch && *epoch && text_to_u64(epoch, UINT32_MAX, &date) < 0)
        return error_refuse(err, ERROR_INVALID, "SOURCE_DATE_EPOCH must be a number of seconds, not \"%s\"", epoch);
    manual_print((time_t)date);
    return 0;
}

const struct command command_completion = {
    .name = "completion",
    ONE_OPERAND("bash|zsh"),
    .summary = "Print the script that completes commands and names in a shell",
    .description = "An installed Berth has it in place. Otherwise: source <(berth completion bash)",
    .run = run_completion,
};

const struct command command_manual = {
    .name = "manual",
    .summary = "Print the manual page",
    .description = "An installed Berth has it as `man berth`. Otherwise: berth manual | man -l -",
    .run = run_manual,
};
