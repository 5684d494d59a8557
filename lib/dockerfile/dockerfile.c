#include "lib/dockerfile/dockerfile.h"

#include "lib/cleanup.h"
#include "lib/dockerfile/lines.h"
#include "lib/text.h"
#include "lib/word.h"

#include <string.h>

#define BLANKS " \t"
#define ONE_STAGE "a template is built in one stage; build the image with Docker, and make the template from that"

struct parser {
    const json_t *arguments;
    Bus__Recipe *recipe;
    Bus__Settings *globals; /* Its variables are the ARGs before FROM. */
    bool has_from;
    struct instruction instruction;
    const char *rest; /* What is still to be read of it. */
};

static void parser_clear(struct parser *parser)
{
    message_freep(&parser->recipe);
    message_freep(&parser->globals);
    instruction_clear(&parser->instruction);
}

static int refuse_form(const struct parser *parser, const char *form, struct error *err)
{
    return error_refuse(err, ERROR_INVALID, "%s takes %s", parser->instruction.keyword, form);
}

/* From malloc. It is empty at the end. */
static char *take_word(struct parser *parser)
{
    size_t size = word_length(parser->rest);
    char *word = strndup(parser->rest, size);
    parser->rest += size + strspn(parser->rest + size, BLANKS);
    return word;
}

static const char *look_up_global(const void *context, const char *name)
{
    const Bus__Settings *globals = context;
    return variables_get(globals->n_env, globals->env, name);
}

static int expand_globally(const struct parser *parser, const char *word, char **out, struct error *err)
{
    return word_expand(word, WORD_QUOTED, (struct word_scope){ look_up_global, parser->globals }, out, err);
}

static int add_step(struct parser *parser, Bus__Step__Kind kind, Bus__Step **out, struct error *err)
{
    if (parser->recipe->n_steps == RECIPE_STEPS_MAX)
        return error_refuse(err, ERROR_INVALID, "a template has at most %d steps", RECIPE_STEPS_MAX);
    char label[16];
    (void)text_format(label, sizeof(label), "%u", parser->instruction.line);
    Bus__Step *step = recipe_add_step(parser->recipe, kind, label, NULL);
    if (!step ||
        step_set_title(step, "line %s, %s %s", label, parser->instruction.keyword, parser->instruction.rest) < 0)
        return error_no_memory(err);
    step->has_quoting = true;
    *out = step;
    return 0;
}

static int add_word(Bus__Step *step, const char *word, struct error *err)
{
    return !word || step_add_word(step, word) < 0 ? error_no_memory(err) : 0;
}

/* Adds text as a word that expands to just that. */
static int add_literal(Bus__Step *step, const char *text, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer word = { 0 };
    int r = buffer_printf(&word, "%s", "");
    for (; r == 0 && *text; text++)
        r = buffer_printf(&word, "%s%c", strchr("\\$\"'", *text) ? "\\" : "", *text);
    return add_word(step, r == 0 ? (const char *)word.data : NULL, err);
}

/* Returns 1 if the rest is a JSON array of strings, which it has added to the step. */
static int take_array(struct parser *parser, Bus__Step *step, struct error *err)
{
    json_auto_t *array = *parser->rest == '[' ? json_loads(parser->rest, 0, NULL) : NULL;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *word = json_string_value(json_array_get(array, i));
        int r = word ? add_word(step, word, err) : refuse_form(parser, "only strings in its array", err);
        if (r < 0)
            return r;
    }
    return array != NULL;
}

struct flag {
    const char *name;
    const char **value; /* A message's field, or NULL for a flag that changes nothing here. */
    const char *refusal;
};

static int take_flags(struct parser *parser, const struct flag *flags, size_t count, struct error *err)
{
    while (text_after(parser->rest, "--")) {
        CLEANUP(freep) char *word = take_word(parser);
        if (!word)
            return error_no_memory(err);
        char *value = word;
        const char *name = strsep(&value, "=");
        const struct flag *flag = flags;
        while (flag < flags + count && strcmp(flag->name, name) != 0)
            flag++;
        if (flag == flags + count)
            return error_refuse(err, ERROR_INVALID, "%s has no option %.40s here", parser->instruction.keyword, name);
        if (flag->refusal)
            return error_refuse(err, ERROR_INVALID, "%s is not supported: %s", name, flag->refusal);
        if (flag->value && !value)
            return error_refuse(err, ERROR_INVALID, "%s needs a value", name);
        if (flag->value && string_set(flag->value, value) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static int parse_from(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    (void)kind;
    if (parser->has_from)
        return error_refuse(err, ERROR_INVALID, "a second FROM is not supported: " ONE_STAGE);
    parser->has_from = true;
    int r = take_flags(parser, &(struct flag){ "--platform" }, 1, err);
    if (r < 0)
        return r;

    CLEANUP(freep) char *word = take_word(parser);
    CLEANUP(freep) char *as = take_word(parser);
    CLEANUP(freep) char *stage = take_word(parser);
    if (!word || !as || !stage)
        return error_no_memory(err);
    CLEANUP(freep) char *image = NULL;
    r = expand_globally(parser, word, &image, err);
    if (r < 0)
        return r;
    if (!*image || *parser->rest || (*as && (strcasecmp(as, "as") != 0 || !*stage)))
        return refuse_form(parser, "an image, and optionally AS and a name", err);

    char label[16];
    (void)text_format(label, sizeof(label), "%u", parser->instruction.line);
    if (string_set(&parser->recipe->from_label, label) < 0 || string_set(&parser->recipe->from_image, image) < 0)
        return error_no_memory(err);
    return 0;
}

static int set_global(struct parser *parser, const char *name, const char *given, const char *fallback,
                      struct error *err)
{
    CLEANUP(freep) char *expanded = NULL;
    int r = !given && fallback ? expand_globally(parser, fallback, &expanded, err) : 0;
    const char *value = given ? given : expanded;
    if (value && variables_set(&parser->globals->n_env, &parser->globals->env, name, value) < 0)
        return error_no_memory(err);
    return r;
}

static int parse_argument(struct parser *parser, struct error *err)
{
    CLEANUP(freep) char *word = take_word(parser);
    if (!word)
        return error_no_memory(err);
    char *fallback = word;
    const char *name = strsep(&fallback, "=");
    if (!*name)
        return refuse_form(parser, "NAME or NAME=VALUE", err);
    const char *given = json_string_value(json_object_get(parser->arguments, name));
    if (!parser->has_from)
        return set_global(parser, name, given, fallback, err);
    if (!given && !fallback && !(given = look_up_global(parser->globals, name)))
        return 0;

    Bus__Step *step = NULL;
    int r = add_step(parser, BUS__STEP__KIND__ARG, &step, err);
    if (r == 0)
        r = add_word(step, name, err);
    if (r < 0)
        return r;
    return given ? add_literal(step, given, err) : add_word(step, fallback, err);
}

static int parse_arg(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    (void)kind;
    int r;
    do
        r = parse_argument(parser, err);
    while (r == 0 && *parser->rest);
    return r;
}

static int parse_env(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    Bus__Step *step = NULL;
    int r = add_step(parser, kind, &step, err);
    while (r == 0 && (*parser->rest || step->n_words == 0)) {
        CLEANUP(freep) char *word = take_word(parser);
        if (!word)
            return error_no_memory(err);
        char *after = word;
        const char *name = strsep(&after, "=");
        const char *value = after;
        /* The old form: one name, and all the rest is its value. */
        if (!value && step->n_words == 0 && *parser->rest) {
            value = parser->rest;
            parser->rest = "";
        }
        if (!*name || !value)
            return refuse_form(parser, "NAME=VALUE, one or more", err);
        r = add_word(step, name, err);
        if (r == 0)
            r = add_word(step, value, err);
    }
    return r;
}

static int parse_setting(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    Bus__Step *step = NULL;
    int r = *parser->rest ? add_step(parser, kind, &step, err) : refuse_form(parser, "one argument", err);
    return r < 0 ? r : add_word(step, parser->rest, err);
}

/* A here-document that stands alone is the script. Others are left to the shell. */
static int add_line(const struct parser *parser, Bus__Step *step, struct error *err)
{
    const struct instruction *instruction = &parser->instruction;
    CLEANUP(buffer_clear) struct buffer line = { 0 };
    const struct heredoc *first = &instruction->heredocs[0];
    bool is_script = instruction->heredoc_count == 1 && !parser->rest[word_length(parser->rest)];
    int r;
    if (is_script && text_after((const char *)first->text.data, "#!"))
        r = buffer_printf(&line,
                          "script=$(mktemp)\ncat >\"$script\" <<'%s'\n%s%s\n"
                          "chmod +x \"$script\"; \"$script\"; code=$?; rm \"$script\"; exit $code",
                          first->name, first->text.data, first->name);
    else
        r = buffer_printf(&line, "%s", is_script ? (const char *)first->text.data : parser->rest);
    for (size_t i = 0; r == 0 && !is_script && i < instruction->heredoc_count; i++)
        r = buffer_printf(&line, "\n%s%s", instruction->heredocs[i].text.data, instruction->heredocs[i].name);
    return add_word(step, r == 0 ? (const char *)line.data : NULL, err);
}

static int parse_command(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    Bus__Step *step = NULL;
    int r = *parser->rest ? add_step(parser, kind, &step, err) : refuse_form(parser, "a command", err);
    if (r == 0)
        r = take_array(parser, step, err);
    if (r < 0)
        return r;
    step->is_argv = r > 0;
    if (kind == BUS__STEP__KIND__SHELL && step->n_words == 0)
        return refuse_form(parser, "a JSON array, such as [\"/bin/bash\", \"-c\"]", err);
    if (kind == BUS__STEP__KIND__RUN && step->is_argv && step->n_words == 0)
        return refuse_form(parser, "a command", err);
    return step->is_argv ? 0 : add_line(parser, step, err);
}

static int parse_run(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    static const struct flag flags[] = {
        { "--mount", .refusal = "remove it; a secret can be granted in the build's network policy" },
        { "--network", .refusal = "all steps run under the build's network policy" },
        { "--security" },
    };
    int r = take_flags(parser, flags, ARRAY_SIZE(flags), err);
    return r < 0 ? r : parse_command(parser, kind, err);
}

static int parse_healthcheck(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    static const struct flag flags[] = {
        { "--interval" }, { "--timeout" }, { "--start-period" }, { "--start-interval" }, { "--retries" },
    };
    int r = take_flags(parser, flags, ARRAY_SIZE(flags), err);
    if (r < 0)
        return r;
    CLEANUP(freep) char *word = take_word(parser);
    if (!word)
        return error_no_memory(err);
    if (strcasecmp(word, "NONE") == 0 && !*parser->rest)
        return add_step(parser, kind, &(Bus__Step *){ NULL }, err);
    return strcasecmp(word, "CMD") == 0 ? parse_command(parser, kind, err)
                                        : refuse_form(parser, "CMD and a command, or NONE", err);
}

static int turn_into_write(const struct parser *parser, Bus__Step *step, struct error *err)
{
    const struct heredoc *heredoc = &parser->instruction.heredocs[0];
    if (step->n_words != 2 || parser->instruction.heredoc_count > 1 ||
        !heredoc_parse(step->words[0], strlen(step->words[0]), &(struct heredoc){ 0 }))
        return refuse_form(parser, "a here-document only as its one source", err);
    step->kind = BUS__STEP__KIND__WRITE;
    step->expands_text = !heredoc->is_quoted;
    if (step_add_word(step, step->words[1]) < 0 || string_set(&step->words[0], heredoc->name) < 0 ||
        string_set(&step->words[1], (const char *)heredoc->text.data) < 0)
        return error_no_memory(err);
    return 0;
}

static int parse_copy(struct parser *parser, Bus__Step__Kind kind, struct error *err)
{
    Bus__Step *step = NULL;
    int r = add_step(parser, kind, &step, err);
    if (r < 0)
        return r;
    const struct flag flags[] = {
        { "--chown", &step->user },
        { "--chmod", &step->mode },
        { "--link" },
        { "--from", .refusal = ONE_STAGE },
    };
    step->unpacks = strcmp(parser->instruction.keyword, "ADD") == 0;
    r = take_flags(parser, flags, ARRAY_SIZE(flags), err);
    if (r == 0)
        r = take_array(parser, step, err);
    while (r == 0 && *parser->rest) {
        CLEANUP(freep) char *word = take_word(parser);
        r = add_word(step, word, err);
    }
    if (r < 0)
        return r;
    if (step->n_words < 2)
        return refuse_form(parser, "one or more sources and a destination", err);
    for (size_t i = 0; i + 1 < step->n_words; i++)
        if (strstr(step->words[i], "://") || text_after(step->words[i], "git@"))
            return error_refuse(err, ERROR_INVALID, "a URL is not supported as a source: fetch it in a RUN");
    return parser->instruction.heredoc_count > 0 ? turn_into_write(parser, step, err) : 0;
}

static const struct keyword {
    const char *name;
    int (*parse)(struct parser *parser, Bus__Step__Kind kind, struct error *err); /* NULL: it means nothing to a VM. */
    Bus__Step__Kind kind;
} keywords[] = {
    { "FROM", parse_from },
    { "ARG", parse_arg },
    { "RUN", parse_run, BUS__STEP__KIND__RUN },
    { "COPY", parse_copy, BUS__STEP__KIND__COPY },
    { "ADD", parse_copy, BUS__STEP__KIND__COPY },
    { "ENV", parse_env, BUS__STEP__KIND__ENV },
    { "WORKDIR", parse_setting, BUS__STEP__KIND__WORKDIR },
    { "USER", parse_setting, BUS__STEP__KIND__USER },
    { "SHELL", parse_command, BUS__STEP__KIND__SHELL },
    { "ENTRYPOINT", parse_command, BUS__STEP__KIND__ENTRYPOINT },
    { "CMD", parse_command, BUS__STEP__KIND__CMD },
    { "HEALTHCHECK", parse_healthcheck, BUS__STEP__KIND__READY },
    { "EXPOSE" },
    { "LABEL" },
    { "MAINTAINER" },
    { "ONBUILD" },
    { "STOPSIGNAL" },
    { "VOLUME" },
};

static int parse_instruction(struct parser *parser, struct error *err)
{
    const struct keyword *keyword = keywords;
    while (keyword < keywords + ARRAY_SIZE(keywords) && strcmp(keyword->name, parser->instruction.keyword) != 0)
        keyword++;
    if (keyword == keywords + ARRAY_SIZE(keywords))
        return error_refuse(err, ERROR_INVALID, "there is no instruction %s", parser->instruction.keyword);
    if (!parser->has_from && keyword->parse != parse_from && keyword->parse != parse_arg)
        return error_refuse(err, ERROR_INVALID, "%s comes before FROM", keyword->name);
    parser->rest = parser->instruction.rest;
    return keyword->parse ? keyword->parse(parser, keyword->kind, err) : 0;
}

static int check_text(struct span text, struct error *err)
{
    if (text.size > DOCKERFILE_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "a Dockerfile has at most %zu bytes", DOCKERFILE_MAX_BYTES);
    unsigned line = 1;
    for (struct reader rest = reader_of(text.data, text.size); rest.left > 0;) {
        size_t size = *rest.next ? text_utf8_length(rest.next, rest.left) : 0;
        if (size == 0)
            return error_refuse(err, ERROR_INVALID, "Dockerfile line %u: it is not UTF-8 text", line);
        line += *rest.next == '\n';
        (void)reader_skip(&rest, size);
    }
    return 0;
}

int dockerfile_parse(struct span text, const json_t *arguments, Bus__Recipe **out, struct error *err)
{
    int r = check_text(text, err);
    if (r < 0)
        return r;
    CLEANUP(parser_clear) struct parser parser = { .arguments = arguments };
    parser.recipe = message_new(&bus__recipe__descriptor);
    parser.globals = message_new(&bus__settings__descriptor);
    if (!parser.recipe || !parser.globals)
        return error_no_memory(err);

    static const char byte_order_mark[] = { '\xef', '\xbb', '\xbf' };
    struct lines lines = { reader_of(text.data, text.size) };
    if (text.size >= sizeof(byte_order_mark) && memcmp(text.data, byte_order_mark, sizeof(byte_order_mark)) == 0)
        (void)reader_skip(&lines.unread, sizeof(byte_order_mark));
    while (r == 0 && (r = lines_next(&lines, &parser.instruction, err)) > 0)
        r = parse_instruction(&parser, err);
    if (r < 0)
        return error_wrap(err, r, "Dockerfile line %u", parser.instruction.line);
    if (!parser.has_from)
        return error_refuse(err, ERROR_INVALID, "the Dockerfile has no FROM");
    *out = TAKE(parser.recipe);
    return 0;
}
