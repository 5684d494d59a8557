#include "lib/cleanup.h"
#include "services/scheduler/failover/witness.h"
#include "tests/unit/unit.h"

#define TERM_MS UINT64_C(1000)
#define START_MS UINT64_C(50000)

static void renew(struct witness *witness, const char *host, uint64_t now_ms)
{
    Bus__HostLease lease = BUS__HOST_LEASE__INIT;
    lease.term_ms = TERM_MS;
    lease.serial = now_ms;
    assert_int_equal(witness_note(witness, host, &lease, now_ms), 0);
}

static void keep_renewing(struct witness *witness, const char *host, uint64_t from_ms, uint64_t to_ms)
{
    for (uint64_t now_ms = from_ms; now_ms < to_ms; now_ms += TERM_MS / 4)
        renew(witness, host, now_ms);
    renew(witness, host, to_ms);
}

static bool is_overdue(const struct witness *witness, const char *host)
{
    return witness_finds_overdue(witness, witness_find(witness, host));
}

static void a_host_is_overdue_after_two_terms_in_which_another_renewed(void **state)
{
    (void)state;
    CLEANUP(witness_clear) struct witness witness = { 0 };
    renew(&witness, "silent", START_MS);
    keep_renewing(&witness, "lively", START_MS, START_MS + 2 * TERM_MS - 1);
    assert_false(is_overdue(&witness, "silent"));
    renew(&witness, "lively", START_MS + 2 * TERM_MS);
    assert_true(is_overdue(&witness, "silent"));
    assert_false(is_overdue(&witness, "lively"));

    renew(&witness, "silent", START_MS + 2 * TERM_MS);
    assert_false(is_overdue(&witness, "silent"));
}

static void after_an_outage_every_host_has_its_two_terms_again(void **state)
{
    (void)state;
    CLEANUP(witness_clear) struct witness witness = { 0 };
    renew(&witness, "slow", START_MS);
    keep_renewing(&witness, "quick", START_MS, START_MS + TERM_MS);
    uint64_t back_ms = START_MS + 100 * TERM_MS;
    keep_renewing(&witness, "quick", back_ms, back_ms + 2 * TERM_MS - 1);
    assert_false(is_overdue(&witness, "slow"));
    renew(&witness, "quick", back_ms + 2 * TERM_MS);
    assert_true(is_overdue(&witness, "slow"));
}

static void a_host_is_held_to_its_own_term(void **state)
{
    (void)state;
    CLEANUP(witness_clear) struct witness witness = { 0 };
    Bus__HostLease lease = BUS__HOST_LEASE__INIT;
    lease.term_ms = 10 * TERM_MS;
    assert_int_equal(witness_note(&witness, "patient", &lease, START_MS), 0);
    keep_renewing(&witness, "lively", START_MS, START_MS + 20 * TERM_MS - 1);
    assert_false(is_overdue(&witness, "patient"));
    renew(&witness, "lively", START_MS + 20 * TERM_MS);
    assert_true(is_overdue(&witness, "patient"));

    lease.is_revoked = true;
    assert_int_equal(witness_note(&witness, "patient", &lease, START_MS + 21 * TERM_MS), 0);
    assert_true(witness_find(&witness, "patient")->is_revoked);
    assert_false(is_overdue(&witness, "patient"));
    assert_int_equal(witness_note(&witness, "patient", NULL, START_MS + 21 * TERM_MS), 0);
    assert_null(witness_find(&witness, "patient"));
    assert_non_null(witness_find(&witness, "lively"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_is_overdue_after_two_terms_in_which_another_renewed),
        cmocka_unit_test(after_an_outage_every_host_has_its_two_terms_again),
        cmocka_unit_test(a_host_is_held_to_its_own_term),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
