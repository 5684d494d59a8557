/* The pacer is one for the process, so these run in order. */
#include "services/api/core/pace.h"
#include "tests/unit/unit.h"

#include <limits.h>

/* Far more than fit in the longest wait, at 1% of 1024 CPUs. */
#define FLOOD_COUNT 2000000
#define COMMAND_CPU_US 2600

static const struct tenant_id greedy = { "greedy" }, modest = { "modest" };

static unsigned book_until_refused(struct pace *pace, uint64_t admission_us)
{
    unsigned count = 0;
    for (struct deadline turn; count < FLOOD_COUNT && pace_book(pace, greedy, admission_us, &turn);)
        count++;
    return count;
}

static void a_tenant_that_is_alone_never_waits(void **state)
{
    (void)state;
    pace_start(1);
    struct pace pace = { 0 };
    assert_int_equal(book_until_refused(&pace, 0), FLOOD_COUNT);
    assert_int_equal(pace_book_more(&pace, greedy, COMMAND_CPU_US), 0);
    assert_int_equal(pace.next_turn_us, 0);
}

static void in_company_only_the_flood_waits_and_longer_on_a_slow_bus(void **state)
{
    (void)state;
    struct pace own = { 0 }, quick = { 0 }, slow = { 0 };
    struct deadline turn;
    assert_true(pace_book(&own, modest, 0, &turn));
    unsigned count = book_until_refused(&quick, 0);
    assert_in_range(count, 1, FLOOD_COUNT - 1);
    assert_in_range(book_until_refused(&slow, UINT_MAX), 1, count / 2);

    assert_true(pace_book(&own, modest, 0, &turn));
    assert_true(deadline_passed(turn));
}

static void many_costly_requests_that_end_together_delay_the_next_but_do_not_refuse_it(void **state)
{
    (void)state;
    struct pace own = { 0 }, other = { 0 };
    struct deadline turn;
    assert_true(pace_book(&other, modest, 0, &turn));
    assert_true(pace_book(&own, greedy, 0, &turn));
    uint64_t before_us = own.next_turn_us;
    for (unsigned i = 0; i < 100000; i++)
        pace_settle(&own, greedy, UINT_MAX);
    assert_true(own.next_turn_us > before_us);
    assert_true(pace_book(&own, greedy, 0, &turn));
}

static void commands_use_up_turns_faster_than_plain_requests_and_their_wait_is_bounded(void **state)
{
    (void)state;
    struct pace plain = { 0 }, commands = { 0 }, other = { 0 };
    struct deadline turn;
    assert_true(pace_book(&other, modest, 0, &turn));
    unsigned count = 0;
    while (count < FLOOD_COUNT && pace_book_more(&commands, greedy, COMMAND_CPU_US) < PACE_WAIT_MAX_MS)
        count++;
    assert_in_range(count, 1, book_until_refused(&plain, 0) / 4);

    for (unsigned i = 0; i < 100000; i++) {
        uint64_t before_us = commands.next_turn_us;
        assert_in_range(pace_book_more(&commands, greedy, COMMAND_CPU_US), 0, PACE_WAIT_MAX_MS);
        assert_true(commands.next_turn_us > before_us);
    }
    assert_int_equal(pace_book_more(&other, modest, COMMAND_CPU_US), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tenant_that_is_alone_never_waits),
        cmocka_unit_test(in_company_only_the_flood_waits_and_longer_on_a_slow_bus),
        cmocka_unit_test(many_costly_requests_that_end_together_delay_the_next_but_do_not_refuse_it),
        cmocka_unit_test(commands_use_up_turns_faster_than_plain_requests_and_their_wait_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
