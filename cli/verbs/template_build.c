#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/prompt.h"
#include "cli/template/follow.h"
#include "cli/template/name.h"
#include "cli/template/parcel.h"
#include "cli/verbs/request.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/fs.h"
#include "lib/text.h"

#define IGNORE_MAX_BYTES ((size_t)1 << 20)

static const struct command_option
    option_file = { "file", 'f', OPTION_TEXT, "FILE", "The Dockerfile, if it is not the one in CONTEXT" },
    option_image = { "image", 0, OPTION_TEXT, "IMAGE", "Start from this image in a registry" },
    option_archive = { "archive", 0, OPTION_TEXT, "FILE", "Start from a tar of an image, or of a root file system" },
    option_from = { "from", 0, OPTION_TEXT, "TEMPLATE", "Start from this template" },
    option_login = { "login", 0, OPTION_TEXT, "USER", "Log in to the registry, with a password from standard input" },
    option_argument = { "build-arg", 0, OPTION_TEXT, "NAME=VALUE", "Give a value to an ARG" },
    option_start = { "start", 0, OPTION_TEXT, "COMMAND", "Have this running in each new sandbox" },
    option_ready = { "ready", 0, OPTION_TEXT, "COMMAND", "Save the template once this succeeds" },
    option_ready_port = { "ready-port", 0, OPTION_NUMBER, "PORT", "Save it once this port is open", 1, UINT16_MAX },
    option_ready_timeout = { "ready-timeout", 0, OPTION_DURATION, "TIME", "How long that may take (10m)" },
    option_tag = { "tag", 't', OPTION_TEXT, "TAG", "Give it a further tag" },
    option_no_cache = { .name = "no-cache", .help = "Pull the image and run every step again" };

struct order {
    const struct arguments *args;
    struct template_name template;
    struct client *client;
    json_t *body;
    json_t *steps; /* The labels of the Dockerfile's steps. */
    struct build_context context;
};

static void order_clear(struct order *order)
{
    client_freep(&order->client);
    json_decref(order->body);
    json_decref(order->steps);
    ignore_clear(&order->context.ignore);
}

static int put(json_t *object, const char *key, json_t *value, struct error *err)
{
    return json_object_set_new(object, key, value) < 0 ? error_no_memory(err) : 0;
}

static int tags_add(struct order *order, struct error *err)
{
    json_t *tags = json_array();
    int r = put(order->body, "tags", tags, err);
    size_t position = 0;
    const char *tag = *order->template.tag ? order->template.tag : "latest";
    for (; r == 0 && tag; tag = arguments_next(order->args, &option_tag, &position))
        if (json_array_append_new(tags, json_string(tag)) < 0)
            r = error_refuse(err, ERROR_INVALID, "the tag \"%s\" is not valid UTF-8", tag);
    return r;
}

/* As in a Dockerfile, a command that is written as a JSON array needs no shell. */
static int command_add(struct order *order, const char *key, const struct command_option *option, struct error *err)
{
    const char *text = arguments_text(order->args, option, NULL);
    json_t *array = text && *text == '[' ? json_loads(text, 0, NULL) : NULL;
    return array ? put(order->body, key, array, err) : field_set_text(order->body, key, text, err);
}

static int options_add(struct order *order, struct error *err)
{
    const struct arguments *args = order->args;
    json_t *body = order->body, *arguments = NULL;
    uint64_t port = arguments_number(args, &option_ready_port, 0);
    uint64_t timeout_ms = arguments_number(args, &option_ready_timeout, 0);
    if (request_pairs(args, &option_argument, &arguments, err) < 0 ||
        (arguments && put(body, "build_args", arguments, err) < 0) || tags_add(order, err) < 0 ||
        field_set_text(body, "from_image", arguments_text(args, &option_image, NULL), err) < 0 ||
        field_set_text(body, "from_template", arguments_text(args, &option_from, NULL), err) < 0 ||
        command_add(order, "start_command", &option_start, err) < 0 ||
        command_add(order, "ready_command", &option_ready, err) < 0 ||
        (port && put(body, "ready_port", json_integer((json_int_t)port), err) < 0) ||
        (timeout_ms && put(body, "ready_timeout", json_sprintf("%.3fs", (double)timeout_ms / 1000), err) < 0))
        return error_kind_code(err->kind);
    return put(body, "no_cache", json_boolean(arguments_has(args, &option_no_cache)), err);
}

static int login_add(struct order *order, const char *user, struct error *err)
{
    json_auto_t *password = NULL;
    int r = prompt_secret(cell_format("Password of %s", user).text, &password, err);
    if (r < 0)
        return error_wrap(err, r, "--login needs a password");
    json_t *login = json_pack("{sO}", "password", password);
    r = put(order->body, "registry", login, err);
    return r < 0 ? r : field_set_text(login, "username", user, err);
}

static int ignore_load(struct build_context *context, struct error *err)
{
    char path[PATH_MAX];
    (void)text_format(path, sizeof path, "%s/.dockerignore", context->directory);
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(path, IGNORE_MAX_BYTES, &text, &size);
    if (r < 0)
        return r == -ENOENT ? 0 : error_errno(err, r, "cannot read %s", path);
    return ignore_parse((struct span){ (uint8_t *)text, size }, &context->ignore, err);
}

/* The server reads the Dockerfile too. Here it tells which files each step needs. */
static int dockerfile_add(struct order *order, struct error *err)
{
    char usual[PATH_MAX];
    (void)text_format(usual, sizeof usual, "%s/Dockerfile", order->context.directory);
    const char *path = arguments_text(order->args, &option_file, usual);
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, DOCKERFILE_MAX_BYTES, &text, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", path);

    CLEANUP(message_freep) Bus__Recipe *recipe = NULL;
    json_auto_t *copies = json_array();
    r = dockerfile_parse((struct span){ (uint8_t *)text, size }, json_object_get(order->body, "build_args"), &recipe,
                         err);
    if (r == 0)
        r = ignore_load(&order->context, err);
    for (size_t i = 0; r == 0 && i < recipe->n_steps; i++) {
        struct parcel_key key;
        if (json_array_append_new(order->steps, json_string(recipe->steps[i]->label)) < 0)
            return error_no_memory(err);
        if (recipe->steps[i]->kind != BUS__STEP__KIND__COPY)
            continue;
        r = parcel_send_sources(order->client, order->template.name, &order->context, recipe->steps[i], &key, err);
        if (r == 0 && json_array_append_new(copies, json_string(key.text)) < 0)
            r = error_no_memory(err);
    }
    if (r == 0)
        r = field_set_text(order->body, "dockerfile", text, err);
    return r < 0 ? r : put(order->body, "copies", TAKE(copies), err);
}

static int order_fill(struct order *order, struct error *err)
{
    const struct arguments *args = order->args;
    const char *archive = arguments_text(args, &option_archive, NULL);
    int origins = !!archive + arguments_has(args, &option_image) + arguments_has(args, &option_from);
    if (origins > 1)
        return usage_refuse(err, "give only one of --image, --archive and --from");

    struct parcel_key key;
    int r = options_add(order, err);
    if (r == 0 && arguments_has(args, &option_login))
        r = login_add(order, arguments_text(args, &option_login, NULL), err);
    if (r == 0 && (origins == 0 || args->operand_count > 1 || arguments_has(args, &option_file)))
        r = dockerfile_add(order, err);
    if (r == 0 && archive && (r = parcel_send_archive(order->client, order->template.name, archive, &key, err)) == 0)
        r = field_set_text(order->body, "from_archive", key.text, err);
    return r;
}

static int run_build(const struct arguments *args, struct error *err)
{
    CLEANUP(order_clear) struct order order = { args, .steps = json_array() };
    order.context.directory = args->operand_count > 1 ? args->operands[1] : ".";
    if (template_name_parse(args->operands[0], &order.template, err) < 0 ||
        request_for_sandbox(args, &order.body, err) < 0 || client_open(&order.client, err) < 0 ||
        order_fill(&order, err) < 0)
        return error_kind_code(err->kind);

    struct api_path path;
    api_path_format(&path, "/v1/templates/%s/builds", order.template.name);
    json_auto_t *build = NULL;
    int r = call_json(order.client, (struct api_request){ "POST", path.text, .json = order.body }, &build, err);
    if (r == 0)
        r = build_follow(order.client, order.template.name, order.steps, arguments_has(args, &option_quiet), &build,
                         err);
    if (r == 0 && arguments_has(args, &option_json))
        r = print_json(build, err);
    if (r == 0 && !field_is(build, "state", "ready"))
        r = error_refuse(err, ERROR_PRECONDITION, "%s", field_text(build, "failure"));
    if (r == 0 && !arguments_has(args, &option_json))
        print_line("%s", args->operands[0]);
    return r;
}

const struct command command_template_build = {
    .name = "template build",
    .operands = "NAME[:TAG] [CONTEXT]",
    .summary = "Build a template from a Dockerfile or an image",
    .description = "CONTEXT is the directory that holds the Dockerfile and what it copies, by default this one. With "
                   "--image, --archive or --from, a Dockerfile is read only if CONTEXT or --file is given, and its "
                   "FROM is replaced. Steps reach no host unless --allow or --profile says so. The log goes to "
                   "standard error. If this command is interrupted, the build goes on.",
    .options = COMMAND_OPTIONS(&option_file, &option_image, &option_archive, &option_from, &option_login,
                               &option_argument, &option_start, &option_ready, &option_ready_port,
                               &option_ready_timeout, &option_tag, &option_no_cache, &option_cpus, &option_memory,
                               &option_disk, POLICY_OPTIONS, &option_quiet, &option_json),
    .operands_min = 1,
    .operands_max = 2,
    .run = run_build,
};
