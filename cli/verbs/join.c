/* `berth host join`: puts an invitation's files in place, and starts the machine's services. */
#include "cli/arguments.h"
#include "cli/host/subprocess.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/pool/invitation.h"
#include "cli/verbs/verbs.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <pwd.h>
#include <string.h>

#define BUS_ACCOUNT "berth-bus"

static const struct command_option option_root = { "root", 0, OPTION_TEXT, "DIR",
                                                   "Write under DIR/etc/berth, for use there, and start nothing" };
static const struct command_option option_stage = {
    "stage", 0, OPTION_TEXT, "DIR", "Write into DIR what is for another machine's /etc/berth, and start nothing"
};
static const struct command_option option_no_start = { "no-start", .help = "Only write the files" };

static int marks_replace(const char *text, const char *root, struct buffer *out)
{
    for (const char *mark; (mark = strstr(text, INVITATION_ROOT_MARK)); text = mark + strlen(INVITATION_ROOT_MARK))
        if (buffer_printf(out, "%.*s%s", (int)(mark - text), text, root) < 0)
            return -ENOMEM;
    return buffer_printf(out, "%s", text);
}

/* Berth's services read theirs as root. nats-server reads its own again at each reload. */
static int file_install(const char *directory, const char *root, const char *name, const char *text, struct error *err)
{
    char path[PATH_MAX];
    CLEANUP(buffer_clear) struct buffer content = { 0 };
    int r = text_format(path, sizeof path, "%s/%s", directory, name);
    if (r == 0 && (r = marks_replace(text, root, &content)) == 0)
        r = fs_replace(path, content.data, content.size, strcmp(name, "ca.pem") == 0 ? 0644 : 0600);
    bool is_for_bus = strcmp(name, "nats.conf") == 0 || strcmp(name, "bus.pem") == 0;
    const struct passwd *account = is_for_bus && geteuid() == 0 ? getpwnam(BUS_ACCOUNT) : NULL;
    if (r == 0 && account && chown(path, account->pw_uid, account->pw_gid) < 0)
        r = -errno;
    return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}

static int files_install(const struct arguments *args, const struct invitation *invitation, struct error *err)
{
    const char *root = arguments_text(args, &option_root, "");
    if ((*root && *root != '/') || strpbrk(root, "\"\\\r\n"))
        return error_refuse(err, ERROR_INVALID, "--root must be an absolute path with no quote or backslash");
    char own[PATH_MAX];
    text_format(own, sizeof own, "%s/etc/berth", root);
    const char *directory = arguments_text(args, &option_stage, own);
    int r = fs_make_directories(directory, 0755);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", directory);
    const char *name;
    json_t *text;
    json_object_foreach (invitation->files, name, text)
        if ((r = file_install(directory, root, name, json_string_value(text), err)) < 0)
            break;
    return r;
}

static int unit_check(const char *unit, struct error *err)
{
    if (subprocess_run((const char *[]){ "systemctl", "cat", unit, NULL }, NULL, err) < 0)
        return error_refuse(err, ERROR_PRECONDITION, "systemd has no unit %s: install that package, or pass --no-start",
                            unit);
    return 0;
}

/* The bus takes a new certificate in a reload, and keeps its clients. */
static int unit_start(const char *unit, struct error *err)
{
    progress_show("Starting %s", unit);
    int r = subprocess_run((const char *[]){ "systemctl", "--quiet", "enable", unit, NULL }, NULL, err);
    if (r == 0)
        r = subprocess_run((const char *[]){ "systemctl", "reload-or-restart", unit, NULL }, NULL, err);
    return r < 0 ? error_wrap(err, r, "%s did not start (see `journalctl -u %s`)", unit, unit) : 0;
}

static int units_visit(unsigned roles, int (*visit)(const char *unit, struct error *err), struct error *err)
{
    int r = 0;
    for (enum machine_role role = 0; role < MACHINE_ROLE_COUNT; role++)
        for (size_t i = 0; r == 0 && i < ARRAY_SIZE(machine_roles[role].units); i++)
            if (roles & 1U << role && machine_roles[role].units[i])
                r = visit(machine_roles[role].units[i], err);
    return r;
}

static int run(const struct arguments *args, struct error *err)
{
    const char *path = !args->operands[0] || strcmp(args->operands[0], "-") == 0 ? "/dev/stdin" : args->operands[0];
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(path, INVITATION_MAX_BYTES, &text, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read the invitation in %s", path);
    CLEANUP(invitation_clear) struct invitation invitation = { 0 };
    r = invitation_parse(text, size, &invitation, err);
    if (r < 0)
        return r;

    bool starts = !arguments_has(args, &option_no_start) && !arguments_has(args, &option_root) &&
                  !arguments_has(args, &option_stage);
    unsigned started = starts ? invitation.roles : 0;
    if ((r = units_visit(started, unit_check, err)) < 0 || (r = files_install(args, &invitation, err)) < 0 ||
        (r = units_visit(started, unit_start, err)) < 0)
        return r;
    progress_clear();
    print_line("%s %s", invitation.machine, starts ? "has joined the pool" : "has its files, and nothing was started");
    return 0;
}

const struct command command_host_join = {
    .name = "host join",
    .operands = "[FILE]",
    .summary = "Make this machine a part of a pool",
    .description =
        "It reads what `berth pool invite` printed, from FILE or standard input, writes /etc/berth, and returns "
        "once the services are ready. Joining again restarts them one by one; sandboxes run on.",
    .options = COMMAND_OPTIONS(&option_no_start, &option_stage, &option_root),
    .operands_max = 1,
    .run = run,
};
