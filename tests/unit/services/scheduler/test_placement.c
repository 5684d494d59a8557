#include "lib/cleanup.h"
#include "services/scheduler/placement.h"
#include "tests/unit/unit.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warm_beats_roomy_and_full_is_no_choice),
        cmocka_unit_test(each_refusal_has_its_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
