#include "lib/cleanup.h"
#include "services/vmm-worker/inspect/divergence.h"
#include "tests/unit/unit.h"

#define BLOCK_BYTES 4096

static void test_ranges_that_touch_are_joined_and_no_others(void **state)
{
    (void)state;
    CLEANUP(freep) struct divergence *divergence = calloc(1, sizeof(*divergence));
    divergence_add(divergence, 0, 10);
    divergence_add(divergence, 10, 20);
    divergence_add(divergence, 21, 30);
    const uint64_t expected[] = { 0, 20, 21, 30 };
    assert_int_equal(divergence->count, 2);
    assert_memory_equal(divergence->bounds, expected, sizeof(expected));
}

static void test_too_many_ranges_are_still_all_covered(void **state)
{
    (void)state;
    static uint64_t starts[5 * DIVERGENCE_RANGES_MAX];
    CLEANUP(freep) struct divergence *divergence = calloc(1, sizeof(*divergence));
    unsigned short seed[3] = { 6 };
    uint64_t offset = 0;
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        starts[i] = offset += (2 + (uint64_t)nrand48(seed) % (1U << i % 12)) * BLOCK_BYTES;
        divergence_add(divergence, offset, offset + BLOCK_BYTES);
    }
    assert_in_range(divergence->count, DIVERGENCE_RANGES_MAX / 4, DIVERGENCE_RANGES_MAX);

    size_t range = 0;
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        range += starts[i] >= divergence->bounds[2 * range + 1];
        assert_true(range < divergence->count);
        assert_in_range(starts[i], divergence->bounds[2 * range], divergence->bounds[2 * range + 1] - BLOCK_BYTES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranges_that_touch_are_joined_and_no_others),
        cmocka_unit_test(test_too_many_ranges_are_still_all_covered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
