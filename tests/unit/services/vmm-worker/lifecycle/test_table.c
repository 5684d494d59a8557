#include "lib/cleanup.h"
#include "lib/names.h"
#include "services/vmm-worker/lifecycle/table.h"
#include "tests/unit/unit.h"

#define STATE(name) BUS__SANDBOX__STATE__##name
#define ACTION(name) BUS__OPERATION__ACTION__##name

static const char *outcome(Bus__Sandbox__State from, Bus__Operation__Action action, enum variant variant)
{
    const struct transition *row = lifecycle_find(from, action, variant);
    return row ? state_name(row->keeps_state ? from : row->to) : "-";
}

static void each_action_leads_where_the_api_says(void **state)
{
    (void)state;
    static const Bus__Sandbox__State from[] = { STATE(RUNNING), STATE(PAUSED), STATE(SUSPENDED),
                                                STATE(STOPPED), STATE(FAILED), STATE(DELETED) };
    static const struct {
        Bus__Operation__Action action;
        const char *to[ARRAY_SIZE(from)];
        enum variant variant;
    } expected[] = {
        { ACTION(CREATE), { "-", "-", "-", "-", "-", "-" } },
        { ACTION(DELETE), { "deleted", "deleted", "deleted", "deleted", "deleted", "deleted" } },
        { ACTION(PAUSE), { "paused", "paused", "-", "-", "-", "-" } },
        { ACTION(SUSPEND), { "suspended", "suspended", "suspended", "-", "-", "-" } },
        { ACTION(WAKE), { "running", "running", "running", "-", "-", "-" } },
        { ACTION(RESUME), { "running", "running", "-", "-", "-", "-" } },
        { ACTION(RESTORE), { "running", "-", "running", "-", "-", "-" } },
        { ACTION(STOP), { "stopped", "stopped", "stopped", "stopped", "stopped", "-" } },
        { ACTION(KILL), { "stopped", "stopped", "stopped", "stopped", "stopped", "-" } },
        { ACTION(START), { "running", "-", "-", "running", "running", "-" } },
        { ACTION(UPDATE), { "running", "paused", "suspended", "stopped", "failed", "-" } },
        { ACTION(SNAPSHOT), { "running", "paused", "suspended", "stopped", "failed", "-" }, VARIANT_DISK },
        { ACTION(SNAPSHOT), { "running", "paused", "suspended", "-", "-", "-" }, VARIANT_FULL },
        { ACTION(CHECKPOINT), { "running", "paused", "suspended", "-", "-", "-" } },
        { ACTION(ROLLBACK), { "stopped", "stopped", "stopped", "stopped", "stopped", "-" } },
        { ACTION(ROLLBACK), { "running", "running", "running", "running", "running", "-" }, VARIANT_DISK },
        { ACTION(ROLLBACK), { "running", "running", "running", "running", "running", "-" }, VARIANT_FULL },
        { ACTION(FORK), { "running", "paused", "suspended", "-", "-", "-" } },
        { ACTION(ENABLE_SNAPSHOTS), { "running", "paused", "suspended", "stopped", "failed", "-" } },
        { ACTION(DISABLE_SNAPSHOTS), { "running", "paused", "suspended", "stopped", "failed", "-" } },
        { ACTION(RECOVER), { "running", "paused", "suspended", "stopped", "failed", "-" } },
    };
    assert_int_equal(expected[ARRAY_SIZE(expected) - 1].action + 1, bus__operation__action__descriptor.n_values);
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        for (size_t j = 0; j < ARRAY_SIZE(from); j++)
            assert_string_equal(outcome(from[j], expected[i].action, expected[i].variant), expected[i].to[j]);
    for (enum variant variant = VARIANT_PLAIN; variant <= VARIANT_FULL; variant++)
        assert_string_equal(outcome(STATE(CREATING), ACTION(CREATE), variant), "running");
    assert_string_equal(outcome(STATE(STARTING), ACTION(RECOVER), VARIANT_PLAIN), "running");
    assert_string_equal(outcome(STATE(STARTING), ACTION(START), VARIANT_PLAIN), "running");
    assert_string_equal(outcome(STATE(STARTING), ACTION(KILL), VARIANT_PLAIN), "stopped");
    assert_string_equal(outcome(STATE(STARTING), ACTION(DELETE), VARIANT_PLAIN), "deleted");
}

static void no_two_rows_match_the_same_request(void **state)
{
    (void)state;
    for (size_t i = 0; i < lifecycle_table_size; i++)
        for (size_t j = 0; j < i; j++)
            if (lifecycle_table[i].action == lifecycle_table[j].action &&
                lifecycle_table[i].variant == lifecycle_table[j].variant)
                assert_int_equal(lifecycle_table[i].from & lifecycle_table[j].from, 0);
}

/* -1 if the row lacks the step. */
static int position(const struct transition *row, const struct step *step)
{
    for (int i = 0; row->steps[i]; i++)
        if (row->steps[i] == step || (step == &step_record && row->steps[i] == &step_record_rollback))
            return i;
    return -1;
}

static void steps_come_in_a_safe_order(void **state)
{
    (void)state;
    /* A row that has `step` must have `needs` before it. */
    static const struct {
        const struct step *step, *needs;
    } rules[] = {
        { &step_destroy_vm, &step_record },      { &step_remove_volumes, &step_destroy_vm },
        { &step_create_vm, &step_reserve },      { &step_boot_vm, &step_reserve },
        { &step_load_image, &step_reserve },     { &step_save_memory, &step_pause_vm },
        { &step_save_memory, &step_check_room }, { &step_save_memory, &step_draft_image },
        { &step_retire_vm, &step_record },       { &step_take_disk, &step_check_room },
    };
    for (const struct transition *row = lifecycle_table; row < lifecycle_table + lifecycle_table_size; row++) {
        for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
            if (position(row, rules[i].step) >= 0)
                assert_in_range(position(row, rules[i].needs), 0, position(row, rules[i].step));
        /* The image is recorded as spent before its disk runs on. A create has a clone that nothing names yet. */
        if (position(row, &step_load_image) >= 0 && row->action != ACTION(CREATE))
            assert_in_range(position(row, &step_record), position(row, &step_load_image),
                            position(row, &step_resume_vm));
    }
}

/* The first step, since it replaces the job's facts with the recorded ones. */
static void a_sandbox_that_may_be_stowed_is_fetched_before_its_volumes_are_used(void **state)
{
    (void)state;
    static const struct step *const users[] = { &step_load_image, &step_boot_vm, &step_copy_disk, &step_take_disk };
    const unsigned asleep = 1U << STATE(SUSPENDED) | 1U << STATE(STOPPED) | 1U << STATE(FAILED) | 1U << STATE(STARTING);
    for (const struct transition *row = lifecycle_table; row < lifecycle_table + lifecycle_table_size; row++)
        for (size_t i = 0; i < ARRAY_SIZE(users); i++)
            if (row->from & asleep && position(row, users[i]) >= 0)
                assert_ptr_equal(row->steps[0], &step_fetch);
}

static void memory_and_disk_are_copied_within_one_pause(void **state)
{
    (void)state;
    for (const struct transition *row = lifecycle_table; row < lifecycle_table + lifecycle_table_size; row++)
        if (position(row, &step_save_memory) >= 0 && row->action != ACTION(SUSPEND))
            assert_ptr_equal(row->steps[position(row, &step_save_memory) + 1], &step_copy_disk);
}

static void a_guest_gets_its_clock_last_and_its_identity_after_a_boot(void **state)
{
    (void)state;
    for (const struct transition *row = lifecycle_table; row < lifecycle_table + lifecycle_table_size; row++) {
        if (row->keeps_state || row->to != STATE(RUNNING) || row->from == 1U << STATE(RUNNING))
            continue;
        bool is_new = position(row, &step_create_vm) >= 0 || position(row, &step_boot_vm) >= 0;
        /* With a snapshot's disk the identity is owed, and so goes with the clock. */
        int last = position(row, is_new && position(row, &step_take_disk) < 0 ? &step_set_identity : &step_set_clock);
        assert_true(last >= 0);
        assert_null(row->steps[last + 1]);
    }
}

static void a_hung_guest_cannot_hold_up_a_delete_or_a_kill(void **state)
{
    (void)state;
    for (const struct transition *row = lifecycle_table; row < lifecycle_table + lifecycle_table_size; row++)
        if (row->action == ACTION(DELETE) || row->action == ACTION(KILL))
            for (const struct step *const *step = row->steps; *step; step++)
                assert_false((*step)->asks_guest);
}

static void the_state_follows_from_the_facts(void **state)
{
    (void)state;
    struct facts facts = { 0 };
    assert_int_equal(facts_state(&facts), STATE(CREATING));
    facts = (struct facts){ .place = { .disk = { "disk" }, .image = { "image" } }, .has_vm = true };
    assert_int_equal(facts_state(&facts), STATE(RUNNING));
    facts.is_paused = true;
    assert_int_equal(facts_state(&facts), STATE(PAUSED));
    /* The image that a lost VM came from is no way back. */
    facts.has_vm = false;
    assert_int_equal(facts_state(&facts), STATE(STOPPED));
    facts.is_saved = true;
    assert_int_equal(facts_state(&facts), STATE(SUSPENDED));
    facts_drop_memory(&facts);
    facts_set_failure(&facts, "kernel_panic", "it said \x1b[2J");
    assert_int_equal(facts_state(&facts), STATE(FAILED));
    facts.owes_recovery = true;
    assert_int_equal(facts_state(&facts), STATE(STARTING));
    assert_string_equal(facts.place.image.text, "");
    assert_null(strchr(facts.failure_message, '\x1b'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_action_leads_where_the_api_says),
        cmocka_unit_test(no_two_rows_match_the_same_request),
        cmocka_unit_test(steps_come_in_a_safe_order),
        cmocka_unit_test(a_sandbox_that_may_be_stowed_is_fetched_before_its_volumes_are_used),
        cmocka_unit_test(memory_and_disk_are_copied_within_one_pause),
        cmocka_unit_test(a_guest_gets_its_clock_last_and_its_identity_after_a_boot),
        cmocka_unit_test(a_hung_guest_cannot_hold_up_a_delete_or_a_kill),
        cmocka_unit_test(the_state_follows_from_the_facts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
