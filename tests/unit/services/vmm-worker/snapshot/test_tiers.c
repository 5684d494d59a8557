#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/message.h"
#include "services/vmm-worker/db/sandboxes.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/snapshot/tiers.h"
#include "services/vmm-worker/storage/holdings.h"
#include "tests/unit/unit.h"

#define MINUTE_MS UINT64_C(60000)
#define WEEK_MINUTES (7 * 24 * 60)
#define SANDBOX "sbx_1"

static struct error err;

static void bad_tiers_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "1m", "tier 1 must be" },
        { "1m:disk:5, 2m:ram:1", "tier 2 must be" },
        { "1m:disk:0", "from 1 to 1000" },
        { "1m:disk:5:5", "tier 1 must be" },
        { "0s:full:1", "tier 1 must be" },
        { "1m:disk:5, 60s:full:1", "60s must be longer" },
        { "1s:disk:1,2s:disk:1,3s:disk:1,4s:disk:1,5s:disk:1,6s:disk:1,7s:disk:1,8s:disk:1,9s:disk:1", "at most 8" },
    };
    struct tiers tiers;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(tiers_parse(cases[i][0], &tiers, &err), -EINVAL);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
    assert_int_equal(tiers_parse("", &tiers, &err), 0);
    assert_int_equal(tiers.count, 0);
}

/* As the worker does it, with a name in place of a volume. */
static void take(struct db *db, struct holdings *holdings, const struct tier *tier, uint64_t now_ms)
{
    struct snapshot_id id = snapshot_id_new();
    Bus__Snapshot record = BUS__SNAPSHOT__INIT;
    record.id = id.text;
    record.sandbox_id = SANDBOX;
    record.tier = tier->name;
    record.created_at_ms = now_ms;
    Bus__StoredSnapshot stored = BUS__STORED_SNAPSHOT__INIT;
    stored.record = &record;
    assert_int_equal(holdings_add(holdings, id.text, volume_name_new("disk_")), 0);
    struct db_change change = { .snapshot = &stored, .kept_count = tier->kept_count };
    assert_int_equal(db_apply(db, SANDBOX, &change, &err), 0);

    while (db_find_deleted_snapshot(db, &id, &err) > 0) {
        struct volume_name orphan;
        assert_true(holdings_drop_next(holdings, id.text, NULL, 0, &orphan));
        holdings_end_removal(holdings, orphan);
        assert_int_equal(db_forget_snapshot(db, id.text, &err), 0);
    }
}

static void a_week_keeps_exactly_the_tiers_counts(void **state)
{
    (void)state;
    char directory[] = "/dev/shm/berth-tiers-XXXXXX";
    CLEANUP(db_freep) struct db *db = NULL;
    struct holdings holdings = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    struct tiers tiers;
    assert_int_equal(db_open(mkdtemp(directory), &db, &err), 0);
    assert_int_equal(tiers_parse(TIERS_DEFAULT, &tiers, &err), 0);

    unsigned taken[TIERS_MAX] = { 0 };
    unsigned seed = 1;
    uint64_t last_ms = 0;
    for (unsigned minute = 0; minute < WEEK_MINUTES; minute++) {
        /* An alarm rings a little late. */
        uint64_t now_ms = tiers_next_ms(&tiers, last_ms) + (unsigned)rand_r(&seed) % 5000;
        unsigned due = tiers_due(&tiers, last_ms, now_ms);
        for (size_t i = 0; i < tiers.count; i++) {
            if (due & 1U << i) {
                take(db, &holdings, &tiers.items[i], now_ms);
                taken[i]++;
            }
        }
        assert_in_range(holdings.count, 1, 22);
        last_ms = now_ms;
    }

    /* The week ends on a multiple of every period, where only the longest full tier is taken. */
    static const struct {
        unsigned taken, kept, newest_age_minutes;
    } expected[] = { { 10080, 5, 0 }, { 2016, 1, 0 }, { 1008 - 168, 6, 10 }, { 168 - 28, 6, 60 }, { 28, 4, 0 } };
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        uint64_t kept = 0;
        CLEANUP(message_freep) Bus__StoredSnapshot *newest = NULL;
        assert_int_equal(db_count_snapshots(db, SANDBOX, tiers.items[i].name, &kept, &err), 0);
        assert_int_equal(db_get_newest_snapshot(db, SANDBOX, tiers.items[i].name, &newest, &err), 0);
        assert_int_equal(taken[i], expected[i].taken);
        assert_int_equal(kept, expected[i].kept);
        assert_int_equal(WEEK_MINUTES - newest->record->created_at_ms / MINUTE_MS, expected[i].newest_age_minutes);
    }
    free(holdings.items);
    assert_int_equal(fs_remove_tree(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_tiers_are_refused_with_the_cause),
        cmocka_unit_test(a_week_keeps_exactly_the_tiers_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
