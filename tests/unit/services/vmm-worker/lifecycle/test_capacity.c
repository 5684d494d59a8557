#include "lib/cleanup.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "tests/unit/unit.h"

static void overcommit_widens_memory_and_bounds_vcpus(void **state)
{
    (void)state;
    struct worker_settings settings = {
        .memory_mib = 1000, .memory_overcommit_percent = 150, .cpu_overcommit_percent = 300, .max_sandboxes = 10
    };
    unsigned vcpus = 3 * (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    struct error err = { 0 };
    CLEANUP(freep) struct capacity *capacity = capacity_new(&settings);
    assert_true(capacity_take(capacity, (struct share){ 1, 1501 }, &err) < 0);
    assert_true(capacity_take(capacity, (struct share){ vcpus + 1, 1 }, &err) < 0);
    assert_int_equal(err.kind, ERROR_CAPACITY);

    struct share all = { vcpus, 1500 };
    assert_int_equal(capacity_take(capacity, all, &err), 0);
    assert_true(capacity_check_share(capacity, (struct share){ 1, 0 }, &err) < 0);
    capacity_give_back(capacity, all);
    assert_int_equal(capacity_check_share(capacity, all, &err), 0);
}

static void a_refused_offer_stays_refused(void **state)
{
    (void)state;
    struct worker_settings settings = { .memory_mib = 1000, .memory_overcommit_percent = 100 };
    struct error err = { 0 };
    CLEANUP(freep) struct capacity *capacity = capacity_new(&settings);
    capacity_note_refusal(capacity, 7);
    capacity_note_refusal(capacity, 0);
    assert_true(capacity_check_offer(capacity, 7, &err) < 0);
    assert_int_equal(err.kind, ERROR_CAPACITY);
    assert_int_equal(capacity_check_offer(capacity, 8, &err), 0);
    assert_int_equal(capacity_check_offer(capacity, 0, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overcommit_widens_memory_and_bounds_vcpus),
        cmocka_unit_test(a_refused_offer_stays_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
