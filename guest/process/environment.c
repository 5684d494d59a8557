#include "guest/process/environment.h"

#include "guest/system/trust.h"
#include "lib/cleanup.h"

#include <string.h>

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define PERSONAL_PATH "/.local/bin:"

struct setting {
    const char *name;
    const char *value;
};

struct settings {
    struct setting *all;
    size_t count;
};

static void set(struct settings *settings, const char *name, const char *value)
{
    size_t i = 0;
    while (i < settings->count && strcmp(settings->all[i].name, name) != 0)
        i++;
    settings->all[i] = (struct setting){ name, value };
    settings->count += i == settings->count;
}

static int set_all(struct settings *settings, Guest__Variable *const *variables, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = variables[i]->name;
        if (!*name || strchr(name, '='))
            return error_set(err, -EINVAL, "\"%s\" cannot be the name of an environment variable", name);
        set(settings, name, variables[i]->value);
    }
    return 0;
}

static char **flatten(const struct settings *settings)
{
    size_t size = (settings->count + 1) * sizeof(char *);
    for (size_t i = 0; i < settings->count; i++)
        size += strlen(settings->all[i].name) + strlen(settings->all[i].value) + sizeof("=");
    char **entries = malloc(size);
    if (!entries)
        return NULL;

    char *next = (char *)&entries[settings->count + 1];
    for (size_t i = 0; i < settings->count; i++) {
        entries[i] = next;
        next = stpcpy(stpcpy(stpcpy(next, settings->all[i].name), "="), settings->all[i].value) + 1;
    }
    entries[settings->count] = NULL;
    return entries;
}

int environment_build(const struct account *account, const Guest__Identity *identity, const Guest__Command *command,
                      char ***out, struct error *err)
{
    /* That is where pip and its like install a user's programs. */
    char path[sizeof(account->home) + sizeof(PERSONAL_PATH SYSTEM_PATH)];
    stpcpy(stpcpy(path, account->home), PERSONAL_PATH SYSTEM_PATH);
    struct trust_files trust = trust_current();
    const struct setting defaults[] = {
        { "PATH", account->uid ? path : SYSTEM_PATH },
        { "HOME", account->home },
        { "USER", account->name },
        { "LOGNAME", account->name },
        { "SHELL", account->shell },
        { "LANG", "C.UTF-8" },
        { "TERM", command->pty ? "xterm-256color" : NULL },
        /* For programs that bring their own list of authorities. sudo is told to keep these (trust.c). */
        { "SSL_CERT_FILE", trust.bundle },
        { "REQUESTS_CA_BUNDLE", trust.bundle },
        { "PIP_CERT", trust.bundle },
        { "NODE_EXTRA_CA_CERTS", trust.authority },
    };

    CLEANUP(freep) struct setting *all = calloc(ARRAY_SIZE(defaults) + identity->n_env + command->n_env, sizeof(*all));
    if (!all)
        return error_no_memory(err);
    struct settings settings = { .all = all };
    for (size_t i = 0; i < ARRAY_SIZE(defaults); i++)
        if (defaults[i].value)
            all[settings.count++] = defaults[i];
    int r = set_all(&settings, identity->env, identity->n_env, err);
    if (r >= 0)
        r = set_all(&settings, command->env, command->n_env, err);
    if (r < 0)
        return r;
    char **entries = flatten(&settings);
    if (!entries)
        return error_no_memory(err);
    *out = entries;
    return 0;
}
