/* `berth console`: opens the web console, signed in. */
#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/verbs/verbs.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>

static const struct command_option option_no_browser = { .name = "no-browser", .help = "Only print the link" };

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

/* NULL where there is none. */
static const char *browser_name(void)
{
    if (is_set("BROWSER"))
        return getenv("BROWSER");
    return is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") ? "xdg-open" : NULL;
}

static int append_escaped(struct buffer *html, const char *text)
{
    int r = 0;
    for (const char *c = text; r == 0 && *c; c++)
        r = strchr("\"&<>", *c) ? buffer_printf(html, "&#%d;", *c) : buffer_append(html, c, 1);
    return r;
}

/* Any user can read a command line, so the browser is given a page that only we can read, and that leads to the link.
 * It lies in the home directory because a confined browser has a /tmp of its own. */
static int launcher_write(const char *link, char path[PATH_MAX], struct error *err)
{
    CLEANUP(buffer_clear) struct buffer page = { 0 };
    if (buffer_printf(&page, "<!DOCTYPE html><meta http-equiv=\"refresh\" content=\"0;url=") < 0 ||
        append_escaped(&page, link) < 0 || buffer_printf(&page, "\"><title>Berth</title>\n") < 0)
        return error_no_memory(err);

    const char *home = getenv("HOME");
    char directory[PATH_MAX];
    if (!home || *home != '/')
        return error_refuse(err, ERROR_INVALID, "HOME is not set to a directory");
    int r = text_format(directory, sizeof directory, "%s/.cache/berth", home);
    if (r == 0 && (r = text_format(path, PATH_MAX, "%s/console.html", directory)) == 0 &&
        (r = fs_make_directories(directory, 0700)) == 0)
        r = fs_replace(path, page.data, page.size, 0600);
    return r < 0 ? error_errno(err, r, "cannot write in %s", directory) : 0;
}

/* It outlives this process and its terminal, and is not given the key. */
static int browser_start(const char *name, const char *link, struct error *err)
{
    char program[PATH_MAX], launcher[PATH_MAX];
    if (fs_find_program(name, program, sizeof program) < 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no program %s", name);
    int r = launcher_write(link, launcher, err);
    if (r < 0)
        return r;

    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    CLEANUP(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0) != 0)
            return error_no_memory(err);
    unsetenv("BERTH_API_KEY");
    unsetenv("E2B_API_KEY");
    r = posix_spawn(NULL, program, &actions, &attributes, (char *[]){ program, launcher, NULL }, environ);
    return r != 0 ? error_errno(err, -r, "cannot run %s", program) : 0;
}

static int run_console(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *sign_in = NULL;
    int r = client_open(&client, err);
    if (r == 0)
        r = call_json(client, (struct api_request){ .method = "POST", .path = "/v1/sign-ins" }, &sign_in, err);
    if (r < 0)
        return r;

    /* A browser sends the fragment to no server. */
    const char *code = field_text(sign_in, "code");
    char link[sizeof client->url + 128];
    if (!*code || code[strspn(code, "0123456789abcdef")] ||
        text_format(link, sizeof link, "%s/console/#code=%s", client->url, code) < 0)
        return error_set(err, -EPROTO, "the server at %s sent no sign-in code; check BERTH_URL", client->url);
    if (arguments_has(args, &option_json)) {
        json_auto_t *facts = json_pack("{ssss}", "url", link, "expires_at", field_text(sign_in, "expires_at"));
        return print_json(facts, err);
    }

    const char *browser = arguments_has(args, &option_no_browser) ? NULL : browser_name();
    struct error problem = { 0 };
    if (browser && browser_start(browser, link, &problem) < 0)
        report("cannot open a browser: %s", problem.message);
    else if (browser)
        report("opening the console in your browser; if it does not appear, use the link");
    if (isatty(STDOUT_FILENO))
        report("this link signs you in once, within five minutes:");
    puts(link);
    return 0;
}

const struct command command_console = {
    .name = "console",
    .summary = "Open the web console, signed in",
    .description = "It prints a link that signs you in once, within five minutes, and opens it with the program that "
                   "BROWSER names, or on a desktop with xdg-open.",
    .options = COMMAND_OPTIONS(&option_no_browser, &option_json),
    .run = run_console,
};
