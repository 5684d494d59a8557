/* One step. Those that change the disk come from the cache if they can, and a sandbox starts only when one cannot. */
#include "lib/cleanup.h"
#include "lib/context_path.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/word.h"
#include "services/api/core/file.h"
#include "services/api/core/template/run.h"

#include <string.h>
#include <sys/param.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define VARIABLES_MAX_BYTES 65536
#define USER_MAX_BYTES 64

static const char *look_up(const void *context, const char *name)
{
    const struct run *run = context;
    const char *value = variables_get(run->settings->n_env, run->settings->env, name);
    if (!value)
        value = variables_get(run->arguments->n_env, run->arguments->env, name);
    return !value && strcmp(name, "PATH") == 0 ? DEFAULT_PATH : value;
}

/* Replaces a field of a message. */
static int expand(const struct run *run, const char **word, bool has_quoting, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    int r = word_expand(*word, has_quoting ? WORD_QUOTED : WORD_PLAIN, (struct word_scope){ look_up, run }, &text, err);
    return r == 0 && string_set(word, text) < 0 ? error_no_memory(err) : r;
}

/* Every word sees the variables as they were before the step. */
static int expand_step(const struct run *run, Bus__Step *step, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < step->n_words; i++) {
        bool is_text = step->kind == BUS__STEP__KIND__WRITE && i == 1;
        if (!is_text || step->expands_text)
            r = expand(run, &step->words[i], step->has_quoting && !is_text, err);
    }
    if (r == 0)
        r = expand(run, &step->user, step->has_quoting, err);
    return r < 0 ? r : expand(run, &step->mode, step->has_quoting, err);
}

static const char *current_user(const struct run *run)
{
    return *run->settings->user ? run->settings->user : run->recipe->is_personal ? "user" : "root";
}

static int make_absolute(const struct run *run, const char **path, struct error *err)
{
    const char *user = current_user(run);
    char home[PATH_MAX] = "", absolute[PATH_MAX];
    if (run->recipe->is_personal)
        (void)text_format(home, sizeof(home), strcmp(user, "root") == 0 ? "/%s" : "/home/%s", user);
    const char *start = **path == '/' ? "" : *run->settings->workdir ? run->settings->workdir : home;
    if (text_format(absolute, sizeof(absolute), "%s%s%s", strcmp(start, "/") == 0 ? "" : start,
                    **path == '/' ? "" : "/", *path) < 0)
        return error_refuse(err, ERROR_INVALID, "a path has at most %d bytes", PATH_MAX - 1);
    return string_set(path, absolute) < 0 ? error_no_memory(err) : 0;
}

/* Returns 1 if the work is still to be done, in the sandbox that is now open. */
static int begin_work(struct run *run, const ProtobufCMessage *work, struct digest *key, struct error *err)
{
    int r = layer_key(run, work, "", key, err);
    if (r == 0)
        r = layer_adopt(run, key, NULL, false, err);
    if (r > 0)
        reporter_say(run->reporter, "(cached)");
    if (r != 0)
        return MIN(r, 0);
    r = bench_ensure(run, err);
    return r < 0 ? r : 1;
}

static int end_work(struct run *run, const struct digest *key, int result, struct error *err)
{
    return result < 0 ? result : layer_take(run, key, BUS__SNAPSHOT__TYPE__DISK, "", err);
}

int settings_add_argv(const Bus__Settings *settings, size_t count, const char **words, bool is_argv,
                      Guest__Command *command)
{
    static const char *const plain_shell[] = { "/bin/sh", "-c" };
    const char *const *shell = settings->shell ? settings->shell->words : plain_shell;
    size_t shell_count = is_argv ? 0 : settings->shell ? settings->shell->n_words : ARRAY_SIZE(plain_shell);
    int r = 0;
    for (size_t i = 0; r == 0 && i < shell_count + count; i++) {
        const char *word = i < shell_count ? shell[i] : words[i - shell_count];
        r = strings_add(&command->n_argv, &command->argv, word, strlen(word));
    }
    return r;
}

int run_place_command(const struct run *run, Guest__Command *command)
{
    const char *cwd = *run->settings->workdir ? run->settings->workdir : run->recipe->is_personal ? "~" : "/";
    int r = string_set(&command->user, current_user(run));
    return r < 0 ? r : string_set(&command->cwd, cwd);
}

static int add_variables(Guest__Command *command, const Bus__Settings *from)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < from->n_env; i++)
        r = variables_set(&command->n_env, &command->env, from->env[i]->name, from->env[i]->value);
    return r;
}

static int apply_run(struct run *run, Bus__Step *step, struct error *err)
{
    CLEANUP(message_freep) Guest__Command *spec = message_new(&guest__command__descriptor);
    if (!spec || settings_add_argv(run->settings, step->n_words, step->words, step->is_argv, spec) < 0 ||
        run_place_command(run, spec) < 0 || (*step->user && string_set(&spec->user, step->user) < 0) ||
        add_variables(spec, run->arguments) < 0 || add_variables(spec, run->settings) < 0)
        return error_no_memory(err);
    struct digest key;
    int r = begin_work(run, &spec->base, &key, err);
    CLEANUP(command_clear) struct command command = { run };
    return r <= 0 ? r : end_work(run, &key, command_run(&command, spec, err), err);
}

static int apply_in_guest(struct run *run, Bus__Step *step, struct error *err)
{
    /* Where it was written, and how, is no part of its key. */
    Bus__Step bare = *step;
    bare.label = bare.title = "";
    bare.skips_cache = bare.has_quoting = bare.expands_text = false;
    Bus__UnpackJob job = BUS__UNPACK_JOB__INIT;
    job.kind = BUS__UNPACK_JOB__KIND__STEP;
    job.step = &bare;
    struct digest key;
    int r = begin_work(run, &job.base, &key, err);
    return r <= 0 ? r
                  : end_work(run, &key, command_unpack(run, &job, *step->upload ? step->upload : NULL, NULL, err), err);
}

static int apply_copy(struct run *run, Bus__Step *step, struct error *err)
{
    for (size_t i = 0; step->kind == BUS__STEP__KIND__COPY && i + 1 < step->n_words; i++) {
        char clean[PATH_MAX];
        if (context_path_clean(step->words[i], clean) < 0)
            return error_refuse(err, ERROR_INVALID, "the source \"%.200s\" is not inside the context", step->words[i]);
        if (string_set(&step->words[i], clean) < 0)
            return error_no_memory(err);
    }
    if (!*step->user && run->recipe->is_personal && string_set(&step->user, current_user(run)) < 0)
        return error_no_memory(err);
    int r = make_absolute(run, &step->words[step->n_words - 1], err);
    return r < 0 ? r : apply_in_guest(run, step, err);
}

static int apply_workdir(struct run *run, Bus__Step *step, struct error *err)
{
    int r = make_absolute(run, &step->words[0], err);
    if (r == 0 && string_set(&run->settings->workdir, step->words[0]) < 0)
        r = error_no_memory(err);
    if (r < 0 || strcmp(step->words[0], "/") == 0)
        return r;

    Guest__FileMkdir work = GUEST__FILE_MKDIR__INIT;
    work.path = step->words[0];
    work.user = current_user(run);
    struct digest key;
    r = begin_work(run, &work.base, &key, err);
    if (r <= 0)
        return r;
    r = file_mkdir(&run->bench, (struct file_name){ work.path, work.user }, true, random_u64(), err);
    return end_work(run, &key, r, err);
}

static int apply_variables(struct run *run, Bus__Step *step, struct error *err)
{
    Bus__Settings *to = step->kind == BUS__STEP__KIND__ARG ? run->arguments : run->settings;
    for (size_t i = 0; i + 1 < step->n_words; i += 2) {
        if (!*step->words[i] || strchr(step->words[i], '='))
            return error_refuse(err, ERROR_INVALID, "\"%.100s\" cannot be the name of a variable", step->words[i]);
        if (variables_set(&to->n_env, &to->env, step->words[i], step->words[i + 1]) < 0)
            return error_no_memory(err);
    }
    size_t size = 0;
    for (size_t i = 0; i < to->n_env; i++)
        size += strlen(to->env[i]->name) + strlen(to->env[i]->value);
    if (to->n_env > RECIPE_VARIABLES_MAX || size > VARIABLES_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "a template has at most %d variables, of %d bytes in all",
                            RECIPE_VARIABLES_MAX, VARIABLES_MAX_BYTES);
    return 0;
}

int settings_set_user(Bus__Settings *settings, const char *user, struct error *err)
{
    /* With the colon, a number needs no account. */
    char text[USER_MAX_BYTES + 1];
    if (text_format(text, sizeof(text), "%s%s", user, *user && !user[strspn(user, "0123456789")] ? ":" : "") < 0)
        return error_refuse(err, ERROR_INVALID, "a user's name has at most %d bytes", USER_MAX_BYTES);
    return string_set(&settings->user, text) < 0 ? error_no_memory(err) : 0;
}

static int apply_user(struct run *run, Bus__Step *step, struct error *err)
{
    return settings_set_user(run->settings, step->words[0], err);
}

static int apply_command(struct run *run, Bus__Step *step, struct error *err)
{
    Bus__Settings *settings = run->settings;
    Bus__Settings__Command **field = step->kind == BUS__STEP__KIND__SHELL   ? &settings->shell
                                     : step->kind == BUS__STEP__KIND__READY ? &settings->ready
                                     : step->kind == BUS__STEP__KIND__CMD   ? &settings->cmd
                                                                            : &settings->entrypoint;
    Bus__Settings__Command command = BUS__SETTINGS__COMMAND__INIT;
    command.words = step->words;
    command.n_words = step->n_words;
    command.is_argv = step->is_argv;
    message_free(TAKE(*field));
    settings->starts |= field == &settings->cmd || field == &settings->entrypoint;
    return step->n_words > 0 && !(*field = message_copy(&command.base)) ? error_no_memory(err) : 0;
}

static const struct {
    int (*apply)(struct run *run, Bus__Step *step, struct error *err);
    size_t words_min;
    bool is_expanded;
} kinds[] = {
    [BUS__STEP__KIND__RUN] = { apply_run, 1 },
    [BUS__STEP__KIND__COPY] = { apply_copy, 2, true },
    [BUS__STEP__KIND__WRITE] = { apply_copy, 3, true },
    [BUS__STEP__KIND__ENV] = { apply_variables, 2, true },
    [BUS__STEP__KIND__ARG] = { apply_variables, 2, true },
    [BUS__STEP__KIND__WORKDIR] = { apply_workdir, 1, true },
    [BUS__STEP__KIND__USER] = { apply_user, 1, true },
    [BUS__STEP__KIND__SHELL] = { apply_command, 1 },
    [BUS__STEP__KIND__ENTRYPOINT] = { apply_command },
    [BUS__STEP__KIND__CMD] = { apply_command },
    [BUS__STEP__KIND__READY] = { apply_command },
    [BUS__STEP__KIND__ACCOUNT] = { apply_in_guest, 1 },
};

int step_apply(struct run *run, const Bus__Step *given, struct error *err)
{
    if ((size_t)given->kind >= ARRAY_SIZE(kinds) || given->n_words < kinds[given->kind].words_min)
        return error_refuse(err, ERROR_INVALID, "this release does not know such a step");
    CLEANUP(message_freep) Bus__Step *step = message_copy(&given->base);
    if (!step)
        return error_no_memory(err);
    run->skips_cache |= step->skips_cache;
    int r = kinds[step->kind].is_expanded ? expand_step(run, step, err) : 0;
    return r < 0 ? r : kinds[step->kind].apply(run, step, err);
}
