#include "lib/cleanup.h"
#include "services/scheduler/placement.h"
#include "tests/unit/unit.h"

#include <string.h>

static Bus__Resources defaults = { PROTOBUF_C_MESSAGE_INIT(&bus__resources__descriptor), 1, 1024, 10240 };
static Bus__Resources largest = { PROTOBUF_C_MESSAGE_INIT(&bus__resources__descriptor), 4, 4096, 20480 };

struct report {
    Bus__Host host;
    Bus__Template template, *templates[1];
    Bus__TemplateSize size, *sizes[1];
};

static Bus__Host *report_init(struct report *report, const char *name, uint64_t free_mib, uint32_t warm_count)
{
    *report = (struct report){
        BUS__HOST__INIT, BUS__TEMPLATE__INIT, { &report->template }, BUS__TEMPLATE_SIZE__INIT, { &report->size },
    };
    report->size.resources = &defaults;
    report->size.warm_count = warm_count;
    report->template.name = "base";
    report->template.n_sizes = 1;
    report->template.sizes = report->sizes;
    report->host.name = name;
    report->host.accepting = true;
    report->host.memory_free_mib = free_mib;
    report->host.memory_total_mib = 8192;
    report->host.cores = 2;
    report->host.sandboxes_max = 10;
    report->host.defaults = &defaults;
    report->host.largest = &largest;
    report->host.n_templates = 1;
    report->host.templates = report->templates;
    return &report->host;
}

static int choose(Bus__Host *const *hosts, size_t count, const char *template, uint32_t memory_mib,
                  struct placement *out, struct error *err)
{
    Bus__Resources resources = BUS__RESOURCES__INIT;
    resources.memory_mib = memory_mib;
    Bus__CreateRequest request = BUS__CREATE_REQUEST__INIT;
    request.template_name = template;
    request.resources = &resources;
    struct demand demand = demand_of_create(&request);
    return placement_choose(hosts, count, &demand, out, err);
}

static void warm_beats_roomy_and_full_is_no_choice(void **state)
{
    (void)state;
    struct report reports[4];
    Bus__Host *hosts[] = {
        report_init(&reports[0], "small", 2048, 0),
        report_init(&reports[1], "full", 512, 2),
        report_init(&reports[2], "roomy", 8192, 0),
        report_init(&reports[3], "warm", 1024, 1),
    };
    struct placement placement;
    struct error err = { 0 };
    assert_int_equal(choose(hosts, ARRAY_SIZE(hosts), "base", 0, &placement, &err), 0);
    assert_int_equal(placement.count, 3);
    assert_string_equal(placement.hosts[0], "warm");
    assert_string_equal(placement.hosts[1], "roomy");
    assert_string_equal(placement.hosts[2], "small");

    assert_int_equal(choose(hosts, ARRAY_SIZE(hosts), "base", 256, &placement, &err), 0);
    assert_string_equal(placement.hosts[0], "roomy");
}

static void each_refusal_has_its_kind(void **state)
{
    (void)state;
    struct report report;
    Bus__Host *host = report_init(&report, "only", 2048, 0);
    struct placement placement;
    struct error err = { 0 };
    assert_int_equal(choose(&host, 1, "unknown", 0, &placement, &err), 0);

    assert_true(choose(&host, 1, "base", 8192, &placement, &err) < 0);
    assert_int_equal(err.kind, ERROR_INVALID);
    assert_string_equal(error_get_detail(&err, "field"), "resources.memory_mib");

    assert_true(choose(&host, 1, "base", 4096, &placement, &err) < 0);
    assert_int_equal(err.kind, ERROR_CAPACITY);

    host->sandboxes_live = host->sandboxes_max;
    assert_true(choose(&host, 1, "base", 0, &placement, &err) < 0);
    assert_int_equal(err.kind, ERROR_CAPACITY);

    host->accepting = false;
    assert_true(choose(&host, 1, "base", 0, &placement, &err) < 0);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
}

/* The best host's name, or the refusal's message. */
static const char *best_of(Bus__Host *const *hosts, size_t count, struct demand demand)
{
    static struct placement placement;
    static struct error err;
    return placement_choose(hosts, count, &demand, &placement, &err) < 0 ? err.message : placement.hosts[0];
}

static void cpu_and_a_booted_size_weigh_beside_memory(void **state)
{
    (void)state;
    struct report reports[2];
    Bus__Host *hosts[] = { report_init(&reports[0], "a", 8192, 0), report_init(&reports[1], "b", 7168, 0) };
    struct demand demand = { .template_name = "base" };
    assert_string_equal(best_of(hosts, 2, demand), "a");
    reports[0].template.n_sizes = 0;
    assert_string_equal(best_of(hosts, 2, demand), "b");
    hosts[1]->vcpu_used = 6;
    assert_string_equal(best_of(hosts, 2, demand), "a");

    demand.preferred_host = "b";
    assert_string_equal(best_of(hosts, 2, demand), "b");
    hosts[1]->vcpu_max = 6;
    assert_string_equal(best_of(hosts, 2, demand), "a");
}

static void debits_spread_a_burst(void **state)
{
    (void)state;
    struct report reports[2];
    Bus__Host *hosts[] = { report_init(&reports[0], "a", 2048, 0), report_init(&reports[1], "b", 2048, 0) };
    struct demand demand = { .template_name = "base" };
    for (size_t i = 0; i < 4; i++) {
        assert_string_equal(best_of(hosts, 2, demand), hosts[i % 2]->name);
        placement_debit(hosts[i % 2], &demand);
    }
    assert_non_null(strstr(best_of(hosts, 2, demand), "no host has room"));
}

static void a_move_needs_labels_compatibility_and_room(void **state)
{
    (void)state;
    struct report reports[2];
    Bus__Host *hosts[] = { report_init(&reports[0], "own", 8192, 0), report_init(&reports[1], "other", 0, 0) };
    Bus__Sandbox sandbox = BUS__SANDBOX__INIT;
    sandbox.host = "own";
    sandbox.state = BUS__SANDBOX__STATE__RUNNING;
    sandbox.compatibility = "new";
    sandbox.n_host_labels = 1;
    sandbox.host_labels = (const char *[]){ "zone=east" };
    assert_non_null(strstr(best_of(hosts, 2, demand_of_sandbox(&sandbox)), "other lacks zone=east"));
    hosts[1]->n_labels = 2;
    hosts[1]->labels = (const char *[]){ "gpu=no", "zone=east" };
    assert_non_null(strstr(best_of(hosts, 2, demand_of_sandbox(&sandbox)), "no other host is compatible"));
    hosts[1]->compatibility = "new";
    assert_non_null(strstr(best_of(hosts, 2, demand_of_sandbox(&sandbox)), "no host has room"));
    sandbox.state = BUS__SANDBOX__STATE__SUSPENDED;
    assert_string_equal(best_of(hosts, 2, demand_of_sandbox(&sandbox)), "other");
    hosts[1]->is_cordoned = true;
    assert_non_null(strstr(best_of(hosts, 2, demand_of_sandbox(&sandbox)), "is taking sandboxes"));
}

static void a_snapshot_leaves_its_host_only_through_the_store(void **state)
{
    (void)state;
    struct report reports[2];
    Bus__Host *hosts[] = { report_init(&reports[0], "own", 2048, 0), report_init(&reports[1], "other", 8192, 0) };
    Bus__CreateRequest request = BUS__CREATE_REQUEST__INIT;
    Bus__Snapshot snapshot = BUS__SNAPSHOT__INIT;
    Bus__Resources size;
    snapshot.host = "own";
    snapshot.is_template = true;
    assert_string_equal(best_of(hosts, 2, demand_of_snapshot(&request, &snapshot, &size)), "own");
    snapshot.bundle = "stored";
    assert_string_equal(best_of(hosts, 2, demand_of_snapshot(&request, &snapshot, &size)), "other");
    snapshot.is_template = false;
    assert_string_equal(best_of(hosts, 2, demand_of_snapshot(&request, &snapshot, &size)), "own");
    snapshot.resources = &largest;
    assert_string_equal(best_of(hosts, 2, demand_of_snapshot(&request, &snapshot, &size)), "other");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warm_beats_roomy_and_full_is_no_choice),
        cmocka_unit_test(each_refusal_has_its_kind),
        cmocka_unit_test(cpu_and_a_booted_size_weigh_beside_memory),
        cmocka_unit_test(debits_spread_a_burst),
        cmocka_unit_test(a_move_needs_labels_compatibility_and_room),
        cmocka_unit_test(a_snapshot_leaves_its_host_only_through_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
