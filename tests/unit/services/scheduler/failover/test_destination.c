#include "lib/cleanup.h"
#include "services/scheduler/failover/destination.h"
#include "tests/unit/unit.h"

/* A sandbox of 1 GiB on "home", which is the emptiest. "near" has room for it twice, and "far" once. */
struct scene {
    Bus__Resources size;
    Bus__Host home, near, far, *hosts[3];
    struct survey survey;
    Bus__Upload upload;
    Bus__Sandbox sandbox;
    Bus__Move move;
    struct destination to;
    struct error err;
};

static Bus__Host host_of(struct scene *scene, const char *name, uint64_t free_mib)
{
    Bus__Host host = BUS__HOST__INIT;
    host.name = name;
    host.accepting = true;
    host.compatibility = "model 1";
    host.memory_total_mib = 8192;
    host.memory_free_mib = free_mib;
    host.sandboxes_max = 10;
    host.largest = &scene->size;
    return host;
}

static int scene_set(void **state)
{
    static struct scene scene;
    scene = (struct scene){
        .size = { PROTOBUF_C_MESSAGE_INIT(&bus__resources__descriptor), 1, 1024, 1024 },
        .home = host_of(&scene, "home", 8192),
        .near = host_of(&scene, "near", 2560),
        .far = host_of(&scene, "far", 1024),
        .hosts = { &scene.home, &scene.near, &scene.far },
        .survey = { scene.hosts, ARRAY_SIZE(scene.hosts) },
        .upload = BUS__UPLOAD__INIT,
        .sandbox = BUS__SANDBOX__INIT,
        .move = BUS__MOVE__INIT,
    };
    scene.sandbox.host = scene.move.from_host = "home";
    scene.sandbox.state = BUS__SANDBOX__STATE__RUNNING;
    scene.sandbox.resources = &scene.size;
    scene.sandbox.compatibility = scene.upload.compatibility = "model 1";
    *state = &scene;
    return 0;
}

/* Empty for a refusal. */
static const char *choose(struct scene *scene)
{
    return destination_choose(&scene->survey, &scene->sandbox, &scene->move, &scene->to, &scene->err) < 0
               ? ""
               : scene->to.host;
}

static void a_run_of_choices_uses_up_the_room_but_a_sleeper_needs_none(void **state)
{
    struct scene *scene = *state;
    for (int i = 0; i < 3; i++)
        assert_string_not_equal(choose(scene), "");
    assert_int_equal(scene->home.memory_free_mib, 8192);
    assert_string_equal(choose(scene), "");
    assert_int_equal(scene->err.kind, ERROR_CAPACITY);

    scene->sandbox.state = BUS__SANDBOX__STATE__SUSPENDED;
    assert_string_not_equal(choose(scene), "");
    scene->move.needs_room = true;
    assert_string_equal(choose(scene), "");
}

static void a_host_that_refused_is_not_asked_again(void **state)
{
    struct scene *scene = *state;
    scene->move.refusers = (const char *[]){ "near", "far" };
    scene->move.n_refusers = 2;
    assert_string_equal(choose(scene), "");
    scene->move.n_refusers = 1;
    assert_string_equal(choose(scene), "far");
}

static void a_drain_never_gives_up_memory(void **state)
{
    struct scene *scene = *state;
    scene->near.compatibility = "model 2";
    assert_string_equal(choose(scene), "far");
    scene->far.compatibility = "model 2";
    assert_string_equal(choose(scene), "");
    assert_contains(scene->err.message, "model 1");
}

static void a_recovery_gives_up_memory_only_when_no_host_could_load_it(void **state)
{
    struct scene *scene = *state;
    scene->move.is_recovery = true;
    assert_string_equal(choose(scene), "");
    assert_contains(scene->err.message, "no checkpoint");

    scene->sandbox.upload = &scene->upload;
    scene->near.compatibility = "model 2";
    assert_string_equal(choose(scene), "far");
    assert_false(scene->to.gives_up_memory);
    assert_string_equal(choose(scene), "");

    scene->far.is_lost = true;
    assert_string_equal(choose(scene), "near");
    assert_true(scene->to.gives_up_memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_run_of_choices_uses_up_the_room_but_a_sleeper_needs_none, scene_set),
        cmocka_unit_test_setup(a_host_that_refused_is_not_asked_again, scene_set),
        cmocka_unit_test_setup(a_drain_never_gives_up_memory, scene_set),
        cmocka_unit_test_setup(a_recovery_gives_up_memory_only_when_no_host_could_load_it, scene_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
