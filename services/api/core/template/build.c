#include "services/api/core/template/build.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "services/api/core/template/run.h"

#include <string.h>

#define RUNS_MAX 128
#define TENANT_RUNS_MAX 8
#define CROWDED_PAUSE_MS 1000
#define ATTEMPTS_MAX 3
#define WAIT_MS 5000

static pthread_mutex_t seats_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct run *seats[RUNS_MAX];

static int seat_take(const struct run *run, struct error *err)
{
    LOCK_SCOPE(&seats_lock);
    size_t own = 0, vacant = RUNS_MAX;
    for (size_t i = 0; i < RUNS_MAX; i++) {
        if (seats[i])
            own += strcmp(seats[i]->template.tenant.text, run->template.tenant.text) == 0;
        else
            vacant = i;
    }
    if (own == TENANT_RUNS_MAX)
        return error_refuse(err, ERROR_RATE, "a tenant runs at most %d builds at once", TENANT_RUNS_MAX);
    if (vacant == RUNS_MAX)
        return error_refuse(err, ERROR_CAPACITY, "this server runs %d builds already", RUNS_MAX);
    seats[vacant] = run;
    return 0;
}

static void seat_leave(const struct run *run)
{
    LOCK_SCOPE(&seats_lock);
    for (size_t i = 0; i < RUNS_MAX; i++)
        if (seats[i] == run)
            seats[i] = NULL;
}

static void run_freep(struct run **pointer)
{
    CLEANUP(freep) struct run *run = TAKE(*pointer);
    if (!run)
        return;
    if (run->password)
        explicit_bzero(run->password, strlen(run->password));
    free(run->password);
    free(run->username);
    message_free(run->claim);
    message_free(run->settings);
    message_free(run->arguments);
    seat_leave(run);
}

/* `label` is kept at the part that is under way. */
static int run_recipe(struct run *run, Bus__Build__Outcome *outcome, const char **label, struct error *err)
{
    const Bus__Build *build = run->claim->build;
    bench_remove(&run->template, build->sandbox_id);
    if (build->attempts > ATTEMPTS_MAX)
        return error_refuse(err, ERROR_UNAVAILABLE, "the server that ran this build stopped %d times", ATTEMPTS_MAX);
    if (build->attempts > 1)
        reporter_say(run->reporter, "The server that ran this build stopped, so it starts again");

    int r = origin_lay(run, err);
    for (size_t i = 0; r == 0 && i < run->recipe->n_steps; i++) {
        const Bus__Step *step = run->recipe->steps[i];
        reporter_set_label(run->reporter, *label = step->label);
        if (*step->title)
            reporter_say(run->reporter, "==> %s", step->title);
        r = step_apply(run, step, err);
        if (r < 0 && *step->title)
            error_prefix(err, "%s", step->title);
    }
    if (r < 0)
        return r;
    reporter_set_label(run->reporter, *label = "finalize");
    return finish_template(run, outcome, err);
}

static void *run_build(void *argument)
{
    CLEANUP(run_freep) struct run *run = argument;
    struct error err = { 0 };
    const char *label = "base";
    CLEANUP(message_freep) Bus__Build__Outcome *outcome = message_new(&bus__build__outcome__descriptor);
    int r = outcome ? run_recipe(run, outcome, &label, &err) : error_no_memory(&err);
    if (r < 0 && reporter_check(run->reporter, &err) == 0)
        bench_report_refusals(run);
    bench_close(run);

    Bus__Build__Outcome failure = BUS__BUILD__OUTCOME__INIT;
    failure.failure = err.message;
    failure.failed_label = label;
    reporter_finish(run->reporter, r < 0 ? &failure : outcome);
    return NULL;
}

/* With no recipe it takes the build over. */
static int launch(const struct template_ref *template, const char *id, const Bus__Recipe *recipe,
                  struct build_login login, struct error *err)
{
    CLEANUP(run_freep) struct run *run = calloc(1, sizeof(*run));
    if (!run)
        return error_no_memory(err);
    run->template = *template;
    run->username = strdup(login.username ? login.username : "");
    run->password = strdup(login.password ? login.password : "");
    run->settings = message_new(&bus__settings__descriptor);
    run->arguments = message_new(&bus__settings__descriptor);
    if (!run->username || !run->password || !run->settings || !run->arguments)
        return error_no_memory(err);

    Bus__TemplateRef named = template_ref_message(template);
    Bus__BuildClaimRequest request = BUS__BUILD_CLAIM_REQUEST__INIT;
    request.ref = &named;
    request.build_id = id;
    request.runner = random_u64();
    request.recipe = (Bus__Recipe *)recipe;
    int r = seat_take(run, err);
    if (r == 0)
        r = depot_call(template, "build_claim", &request.base, &bus__build_claim__descriptor, &run->claim, err);
    if (r == 0)
        r = reporter_start(template, run->claim->build, &run->reporter, err);
    if (r < 0)
        return r;
    run->recipe = run->claim->recipe;
    run->skips_cache = run->recipe->skips_cache;

    pthread_t thread;
    r = -pthread_create(&thread, NULL, run_build, run);
    if (r < 0) {
        Bus__Build__Outcome failure = BUS__BUILD__OUTCOME__INIT;
        failure.failure = "the server has no room for another thread";
        reporter_finish(run->reporter, &failure);
        return error_errno(err, r, "cannot start the build");
    }
    (void)TAKE(run);
    pthread_detach(thread);
    return 0;
}

int build_open(const struct template_ref *template, Bus__Build *build, Bus__OwnTemplate **out, struct error *err)
{
    Bus__TemplateRef named = template_ref_message(template);
    Bus__BuildOpen request = BUS__BUILD_OPEN__INIT;
    request.ref = &named;
    request.build = build;
    int r = template_check_name(template, err);
    if (r == 0)
        r = template_check_tags(build->n_tags, build->tags, err);
    return r < 0 ? r : depot_call(template, "build_open", &request.base, &bus__own_template__descriptor, out, err);
}

int build_start(const struct template_ref *template, const char *id, const Bus__Recipe *recipe,
                struct build_login login, struct error *err)
{
    Bus__Recipe marked = *recipe;
    marked.has_login = login.username && *login.username;
    int r = recipe_check(recipe, err);
    return r < 0 ? r : launch(template, id, &marked, login, err);
}

int build_read(const struct template_ref *template, struct build_query query, Bus__BuildView **out, struct error *err)
{
    Bus__TemplateRef named = template_ref_message(template);
    Bus__BuildRead request = BUS__BUILD_READ__INIT;
    request.ref = &named;
    request.build_id = query.id;
    request.log_offset = query.log_offset;
    request.log_limit = query.log_limit;
    request.wait_ms = query.wait_ms;
    int r = depot_call(template, "build_read", &request.base, &bus__build_view__descriptor, out, err);
    if (r < 0 && err->kind == ERROR_RATE) {
        /* The depot has no room for another who waits. */
        deadline_sleep(deadline_in(CROWDED_PAUSE_MS));
        request.wait_ms = 0;
        r = depot_call(template, "build_read", &request.base, &bus__build_view__descriptor, out, err);
    }
    /* If this fails, another has taken it over, or the next read tries again. */
    if (r == 0 && (*out)->is_abandoned && launch(template, query.id, NULL, (struct build_login){ 0 }, err) < 0)
        deadline_sleep(deadline_in(CROWDED_PAUSE_MS));
    return r;
}

int build_await(const struct template_ref *template, const char *id, int client_fd, struct deadline deadline,
                Bus__BuildView **out, struct error *err)
{
    const struct build_query query = { .id = id, .log_offset = UINT64_MAX, .wait_ms = WAIT_MS };
    for (;;) {
        CLEANUP(message_freep) Bus__BuildView *view = NULL;
        int r = build_read(template, query, &view, err);
        if (r < 0)
            return r;
        if (build_has_ended(view->build) || deadline_passed(deadline) || wakeup_client_has_left(client_fd)) {
            *out = TAKE(view);
            return 0;
        }
    }
}
