/* The end of a build: a fresh boot with the template's variables, the start command, and two last layers. One is the
 * disk before the start command, for other sizes and for templates built on this one. The other holds the memory. */
#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/text.h"
#include "services/api/core/stream.h"
#include "services/api/core/template/run.h"

#include <inttypes.h>
#include <sys/param.h>

#define READY_TIMEOUT_MS ((uint64_t)10 * 60 * 1000)
#define RETRY_MS 250
/* How long a start command with no test of readiness is given to fail. */
#define SETTLE_MS 1000
/* So that the last probe fails for its own reason, and not for want of time. */
#define PROBE_MIN_MS 10000

static bool has_start_command(const Bus__Settings *settings)
{
    return settings->starts && (settings->entrypoint || settings->cmd);
}

static int open_final_bench(struct run *run, struct error *err)
{
    CLEANUP(message_freep) Bus__Settings *own = message_copy(&run->settings->base);
    if (!own || (*own->user && variables_set(&own->n_env, &own->env, GUEST_USER_VARIABLE, own->user) < 0) ||
        (*own->workdir && variables_set(&own->n_env, &own->env, GUEST_CWD_VARIABLE, own->workdir) < 0))
        return error_no_memory(err);
    Bus__CreateRequest request = BUS__CREATE_REQUEST__INIT;
    request.resources = &run->size;
    request.network = run->recipe->network;
    request.env = own->env;
    request.n_env = own->n_env;
    return bench_open(run, request, err);
}

static int add_command(const struct run *run, const Bus__Settings__Command *command, Guest__Command *spec)
{
    return command ? settings_add_argv(run->settings, command->n_words, command->words, command->is_argv, spec) : 0;
}

static int start_service(struct run *run, struct command *service, struct error *err)
{
    const Bus__Settings *settings = run->settings;
    bool takes_cmd = !settings->entrypoint || settings->entrypoint->is_argv;
    CLEANUP(message_freep) Guest__Command *spec = message_new(&guest__command__descriptor);
    if (!spec || run_place_command(run, spec) < 0 || add_command(run, settings->entrypoint, spec) < 0 ||
        (takes_cmd && add_command(run, settings->cmd, spec) < 0))
        return error_no_memory(err);
    spec->is_service = true;
    reporter_say(run->reporter, "==> Running the start command");
    return command_start(service, spec, err);
}

/* Returns 1 if it is ready, or 0 with the reason in `err`. */
static int probe(struct run *run, struct deadline deadline, struct error *err)
{
    if (run->settings->ready_port) {
        CLEANUP(stream_clear) struct stream stream = { 0 };
        int r = stream_dial(&stream, &run->bench, run->settings->ready_port, err);
        if (r < 0)
            return r == -ECONNREFUSED ? 0 : r;
    }
    if (!run->settings->ready)
        return 1;

    CLEANUP(message_freep) Guest__Command *spec = message_new(&guest__command__descriptor);
    if (!spec || run_place_command(run, spec) < 0 || add_command(run, run->settings->ready, spec) < 0)
        return error_no_memory(err);
    spec->timeout_ms = (uint64_t)MAX(deadline_left_ms(deadline), PROBE_MIN_MS);
    CLEANUP(command_clear) struct command command = { run, .is_quiet = true };
    int r = command_run(&command, spec, err);
    return r == 0 ? 1 : command.has_ended ? 0 : r;
}

static int watch_service(struct command *service, uint64_t duration_ms, struct error *err)
{
    struct deadline until = deadline_in(duration_ms);
    int r = service->reader ? command_follow(service, until, err) : 0;
    if (r == 0)
        r = command_check(service, err);
    if (r < 0)
        return error_wrap(err, r, "the start command");
    deadline_sleep(until);
    return reporter_check(service->run->reporter, err);
}

static int await_readiness(struct run *run, struct command *service, struct error *err)
{
    if (!run->settings->ready && !run->settings->ready_port)
        return service->reader ? watch_service(service, SETTLE_MS, err) : 0;

    reporter_say(run->reporter, "==> Waiting until it is ready");
    uint64_t timeout_ms = run->recipe->ready_timeout_ms ? run->recipe->ready_timeout_ms : READY_TIMEOUT_MS;
    for (struct deadline deadline = deadline_in(timeout_ms);;) {
        struct error reason = { 0 };
        int readiness = probe(run, deadline, &reason);
        int r = watch_service(service, RETRY_MS, err);
        if (r < 0 || readiness > 0)
            return r;
        *err = reason;
        if (readiness < 0)
            return error_wrap(err, readiness, "the ready command");
        if (deadline_passed(deadline))
            return error_wrap(err, -ETIMEDOUT, "it was not ready within %" PRIu64 " s", timeout_ms / 1000);
    }
}

/* The snapshot then has what a first command reads, which every sandbox would otherwise fetch from its disk. */
static int rehearse(struct run *run, struct error *err)
{
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_REHEARSE;
    request.rehearse = &(Guest__Empty)GUEST__EMPTY__INIT;
    return guest_ask(&run->bench, &request, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
}

static int save_memory(struct run *run, const struct digest *key, const char *digest, struct error *err)
{
    CLEANUP(command_clear) struct command service = { run };
    int r = run->has_bench ? 0 : open_final_bench(run, err);
    if (r == 0 && has_start_command(run->settings))
        r = start_service(run, &service, err);
    if (r == 0)
        r = await_readiness(run, &service, err);
    command_clear(&service);
    /* It may fail as any command would, say for a default user that the image lacks. */
    if (r == 0)
        (void)rehearse(run, &(struct error){ 0 });
    return r < 0 ? r : layer_take(run, key, BUS__SNAPSHOT__TYPE__FULL, digest, err);
}

static int save_disk(struct run *run, Bus__Build__Outcome *outcome, struct error *err)
{
    char facts[TEMPLATE_NAME_SIZE + 64], digest[80];
    (void)text_format(facts, sizeof(facts), "%s %u %u %d", run->template.name, run->size.vcpu, run->size.memory_mib,
                      run->recipe->is_personal);
    struct digest key;
    int r = layer_key(run, &run->settings->base, facts, &key, err);
    if (r < 0)
        return r;
    (void)text_format(digest, sizeof(digest), "sha256:%s", key.hex);
    r = layer_adopt(run, &key, NULL, false, err);
    if (r == 0 && (r = open_final_bench(run, err)) == 0)
        r = layer_take(run, &key, BUS__SNAPSHOT__TYPE__DISK, digest, err);
    if (r < 0)
        return r;
    outcome->size_bytes = run->image_bytes;
    if (string_set(&outcome->digest, digest) < 0 || string_set(&outcome->disk_snapshot_id, run->footing.identity) < 0)
        return error_no_memory(err);
    return 0;
}

int finish_template(struct run *run, Bus__Build__Outcome *outcome, struct error *err)
{
    if (run->recipe->ready_port)
        run->settings->ready_port = run->recipe->ready_port;
    reporter_say(run->reporter, "==> Saving the template");
    struct digest key;
    int r = save_disk(run, outcome, err);
    if (r == 0)
        r = layer_key(run, &run->size.base, run->base.machine_key, &key, err);
    if (r == 0)
        r = layer_adopt(run, &key, NULL, false, err);
    if (r > 0)
        reporter_say(run->reporter, "(cached)");
    if (r == 0)
        r = save_memory(run, &key, outcome->digest, err);
    if (r < 0)
        return r;

    outcome->has_start_command = has_start_command(run->settings);
    outcome->resources = message_copy(&run->size.base);
    if (!outcome->resources || string_set(&outcome->full_snapshot_id, run->footing.identity) < 0 ||
        string_set(&outcome->driver, run->base.driver) < 0)
        return error_no_memory(err);
    return 0;
}
