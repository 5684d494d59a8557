/* What a build starts from: a template of the hosts or of the tenant, or an image. */
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/image_name.h"
#include "lib/text.h"
#include "services/api/core/template/builtin.h"
#include "services/api/core/template/run.h"

#include <string.h>
#include <sys/param.h>

static void choose_size(struct run *run, const Bus__Resources *fallback)
{
    static const Bus__Resources none = BUS__RESOURCES__INIT;
    const Bus__Resources *asked = run->claim->build->resources ? run->claim->build->resources : &none;
    bus__resources__init(&run->size);
    run->size.vcpu = asked->vcpu ? asked->vcpu : fallback->vcpu;
    run->size.memory_mib = asked->memory_mib ? asked->memory_mib : fallback->memory_mib;
    run->size.disk_mib = asked->disk_mib ? asked->disk_mib : fallback->disk_mib;
}

static void stand_on_host_template(struct run *run, const char *name, const struct host_template *template)
{
    (void)text_copy(run->footing.host_template, sizeof(run->footing.host_template), name);
    (void)text_copy(run->footing.identity, sizeof(run->footing.identity), template->digest);
    run->image_bytes = template->size_bytes;
}

/* A new start command is not the one that the old test of readiness was for. */
static void drop_replaced_start(struct run *run)
{
    for (size_t i = 0; i < run->recipe->n_steps; i++) {
        Bus__Step__Kind kind = run->recipe->steps[i]->kind;
        if (kind != BUS__STEP__KIND__ENTRYPOINT && kind != BUS__STEP__KIND__CMD)
            continue;
        message_free(TAKE(run->settings->cmd));
        message_free(TAKE(run->settings->ready));
        run->settings->ready_port = 0;
    }
}

static int stand_on_own_template(struct run *run, const char *name, const char *tag, struct error *err)
{
    struct template_ref parent = run->template;
    (void)text_copy(parent.name, sizeof(parent.name), name);
    CLEANUP(message_freep) Bus__Build *build = NULL;
    /* A built-in template is made of the hosts' alone, so this goes no deeper. */
    int r = builtin_or_own_build(&parent, tag, NULL, reporter_stop_fd(run->reporter), &build, err);
    if (r == 0)
        r = layer_adopt(run, NULL, build->outcome->disk_snapshot_id, true, err);
    if (r <= 0)
        return r < 0 ? r : template_refuse_tag(&parent, tag, err);

    choose_size(run, build->outcome->resources);
    run->size.disk_mib = MAX(run->size.disk_mib, build->outcome->resources->disk_mib);
    run->image_bytes = build->outcome->size_bytes;
    drop_replaced_start(run);
    return 0;
}

static int lay_template(struct run *run, struct error *err)
{
    char text[TEMPLATE_NAME_SIZE + TEMPLATE_TAG_SIZE];
    (void)text_copy(text, sizeof(text), run->recipe->from_template);
    char *tag = text;
    const char *name = template_plain_name(strsep(&tag, ":"));
    const char *wanted = tag ? tag : "";

    struct host_template template;
    int r = host_template_read(run->template.core, name, &template, err);
    if (r < 0)
        return r;
    if (!template.exists || !template_tag_is_usual(wanted))
        return stand_on_own_template(run, name, wanted, err);
    stand_on_host_template(run, name, &template);
    return 0;
}

/* No code of the tenant's runs here. The rule makes the gateway check the registry's certificate, by the operator's
 * roots too. Registries send clients on to other hosts, for tokens and for layers. */
static int open_pulling_bench(struct run *run, Bus__CreateRequest request, struct error *err)
{
    struct image_name image;
    int r = image_name_parse(run->recipe->from_image, &image, err);
    if (r < 0)
        return r;
    Bus__Rule rule = BUS__RULE__INIT;
    rule.allows = true;
    rule.label = "registry";
    rule.host = image.host;
    rule.ports = (uint32_t[]){ image.port };
    rule.n_ports = 1;
    Bus__Policy policy = BUS__POLICY__INIT;
    policy.format = RECORD_FORMAT;
    policy.default_allows = true;
    policy.rules = (Bus__Rule *[]){ &rule };
    policy.n_rules = !image.host_is_address;
    Bus__NetworkPolicy network = BUS__NETWORK_POLICY__INIT;
    network.policy = &policy;
    network.document = OPEN_NETWORK_DOCUMENT;
    request.network = &network;
    return bench_open(run, request, err);
}

/* It becomes the root of a sandbox of `base`, whose disk then boots as the image. */
static int unpack_image(struct run *run, Bus__UnpackJob *job, struct error *err)
{
    Bus__Resources size = BUS__RESOURCES__INIT;
    size.disk_mib = run->size.disk_mib;
    Bus__CreateRequest request = BUS__CREATE_REQUEST__INIT;
    request.resources = &size;
    job->username = run->username;
    job->password = run->password;

    CLEANUP(buffer_clear) struct buffer result = { 0 };
    int r = *job->image ? open_pulling_bench(run, request, err) : bench_open(run, request, err);
    if (r == 0)
        r = command_unpack(run, job, *run->recipe->from_archive ? run->recipe->from_archive : NULL, &result, err);
    if (r < 0)
        return r;
    Bus__Settings *settings = bus__settings__unpack(NULL, result.size, result.data);
    if (!settings)
        return guest_misbehaved(err, "settings that cannot be read");
    message_free(run->settings);
    run->settings = settings;
    run->image_bytes = 0;
    return settings_set_user(settings, settings->user, err);
}

static int lay_image(struct run *run, struct error *err)
{
    const Bus__Recipe *recipe = run->recipe;
    Bus__UnpackJob job = BUS__UNPACK_JOB__INIT;
    job.kind = *recipe->from_image     ? BUS__UNPACK_JOB__KIND__PULL
               : *recipe->from_archive ? BUS__UNPACK_JOB__KIND__LOAD
                                       : BUS__UNPACK_JOB__KIND__EMPTY;
    job.image = recipe->from_image;
    struct digest key;
    int r = layer_key(run, &job.base, recipe->from_archive, &key, err);
    if (r == 0)
        r = layer_adopt(run, &key, NULL, true, err);
    if (r > 0)
        reporter_say(run->reporter, "(cached)");
    if (r != 0)
        return MIN(r, 0);

    if (*job.image && recipe->has_login && !*run->username)
        return error_refuse(err, ERROR_UNAVAILABLE, "the server that had the login has stopped: start the build again");
    stand_on_host_template(run, "base", &run->base);
    r = unpack_image(run, &job, err);
    if (r == 0)
        r = layer_take(run, &key, BUS__SNAPSHOT__TYPE__DISK, "", err);
    if (r == 0)
        bench_close(run);
    return r;
}

int origin_lay(struct run *run, struct error *err)
{
    int r = host_template_read(run->template.core, "base", &run->base, err);
    if (r == 0 && !run->base.exists)
        r = error_refuse(err, ERROR_UNAVAILABLE, "no worker has reported yet");
    if (r < 0)
        return r;
    choose_size(run, &run->base.defaults);

    const Bus__Recipe *recipe = run->recipe;
    const char *origin = *recipe->from_template  ? recipe->from_template
                         : *recipe->from_image   ? recipe->from_image
                         : *recipe->from_archive ? "the archive"
                                                 : "scratch";
    reporter_say(run->reporter, "==> FROM %s", origin);
    r = *recipe->from_template ? lay_template(run, err) : lay_image(run, err);
    if (r < 0 && *recipe->from_label)
        return error_wrap(err, r, "line %s, FROM %.150s", recipe->from_label, origin);
    return r < 0 ? error_wrap(err, r, "FROM %.150s", origin) : 0;
}
