#include "lib/cleanup.h"
#include "lib/names.h"
#include "services/vmm-worker/move/resumption.h"
#include "tests/unit/unit.h"

#define STATE(name) BUS__SANDBOX__STATE__##name

static const struct facts with_memory = {
    .place = { .size = { 1, 256, 1024 }, .disk = { "disk" }, .image = { "image" } }, .is_saved = true, .epoch = 3
};
static const struct facts disk_only = { .place = { .size = { 1, 256, 1024 }, .disk = { "disk" } }, .epoch = 3 };

static Bus__Resources size;
static Bus__Upload upload;
static Bus__Sandbox newest;
static struct facts facts;

static int setup(void **state)
{
    (void)state;
    bus__resources__init(&size);
    bus__upload__init(&upload);
    bus__sandbox__init(&newest);
    size.vcpu = 1;
    size.memory_mib = 256;
    newest.resources = &size;
    newest.upload = &upload;
    newest.failure_reason = "kernel_panic";
    return 0;
}

static struct resumption plan(Bus__Sandbox__State state, struct facts uploaded, uint64_t generation)
{
    newest.state = state;
    facts = uploaded;
    return resumption_plan(&newest, generation, false, &facts);
}

static void a_recovery_goes_to_the_newest_state_that_the_upload_allows(void **state)
{
    (void)state;
    static const struct {
        Bus__Sandbox__State newest;
        const char *from_memory, *from_disk;
    } cases[] = {
        { STATE(RUNNING), "running", "starting" },    { STATE(PAUSED), "paused", "starting" },
        { STATE(SUSPENDING), "running", "starting" }, { STATE(SUSPENDED), "suspended", "stopped" },
        { STATE(STOPPING), "stopped", "stopped" },    { STATE(STOPPED), "stopped", "stopped" },
        { STATE(FAILED), "failed", "failed" },        { STATE(DELETING), "stopped", "stopped" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_string_equal(state_name(plan(cases[i].newest, with_memory, 2).state), cases[i].from_memory);
        struct resumption cold = plan(cases[i].newest, disk_only, 2);
        assert_string_equal(state_name(cold.state), cases[i].from_disk);
        assert_int_equal(cold.wants_deletion, cases[i].newest == STATE(DELETING));
    }
}

static void only_a_rewound_guest_gets_an_epoch_and_never_the_same_one(void **state)
{
    (void)state;
    assert_true(plan(STATE(RUNNING), with_memory, 2).is_rewound);
    uint32_t first = facts.epoch;
    assert_true(first > with_memory.epoch && facts.owes_environment);
    plan(STATE(RUNNING), with_memory, 3);
    assert_true(facts.epoch > first);

    upload.is_released = true;
    assert_false(plan(STATE(RUNNING), with_memory, 2).is_rewound);
    assert_int_equal(facts.epoch, with_memory.epoch);
    assert_false(facts.owes_environment);
}

static void memory_is_dropped_when_asked_or_of_another_size(void **state)
{
    (void)state;
    upload.is_released = true;
    newest.state = STATE(RUNNING);
    facts = with_memory;
    struct resumption cold = resumption_plan(&newest, 2, true, &facts);
    assert_true(cold.is_rewound && cold.state == STATE(STARTING) && !facts.place.image.text[0]);

    upload.is_released = false;
    size.memory_mib = 512;
    assert_int_equal(plan(STATE(RUNNING), with_memory, 2).state, STATE(STARTING));
}

static void a_stowed_upload_arrives_asleep_and_wakes_if_it_ran(void **state)
{
    (void)state;
    struct facts stowed = with_memory;
    stowed.is_stowed = true;
    struct resumption ran = plan(STATE(RUNNING), stowed, 2);
    assert_true(ran.state == STATE(SUSPENDED) && ran.wants_wake);
    assert_false(plan(STATE(SUSPENDED), stowed, 2).wants_wake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_recovery_goes_to_the_newest_state_that_the_upload_allows, setup),
        cmocka_unit_test_setup(only_a_rewound_guest_gets_an_epoch_and_never_the_same_one, setup),
        cmocka_unit_test_setup(memory_is_dropped_when_asked_or_of_another_size, setup),
        cmocka_unit_test_setup(a_stowed_upload_arrives_asleep_and_wakes_if_it_ran, setup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
