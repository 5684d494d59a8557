/* The driver and the templates, as a worker's report gives them. */
#include "lib/cleanup.h"
#include "services/vmm-worker/machine/internal.h"
#include "services/vmm-worker/machine/warm_pool.h"

struct size_view {
    Bus__TemplateSize size;
    Bus__Resources resources;
};

/* The messages, and the arrays of pointers that protobuf-c wants beside them. */
struct report_view {
    struct template *cached;
    size_t cached_count;
    Bus__Template *templates;
    Bus__Template **template_list;
    struct size_view *sizes;
    Bus__TemplateSize **size_list;
    size_t size_count;
};

static void report_view_clear(struct report_view *view)
{
    free(view->cached);
    free(view->templates);
    free(view->template_list);
    free(view->sizes);
    free(view->size_list);
}

static bool report_view_init(struct report_view *view, struct machines *machines)
{
    if (template_cache_list(machines->templates, &view->cached, &view->cached_count) < 0)
        return false;
    view->templates = calloc(machines->catalog->count, sizeof(Bus__Template));
    view->template_list = calloc(machines->catalog->count, sizeof(Bus__Template *));
    view->sizes = calloc(view->cached_count + 1, sizeof(struct size_view));
    view->size_list = calloc(view->cached_count + 1, sizeof(Bus__TemplateSize *));
    return view->templates && view->template_list && view->sizes && view->size_list;
}

static void add_size(struct report_view *view, struct machines *machines, const struct template *cached)
{
    struct size_view *entry = &view->sizes[view->size_count];
    *entry = (struct size_view){ BUS__TEMPLATE_SIZE__INIT, BUS__RESOURCES__INIT };
    entry->resources.vcpu = cached->size.vcpus;
    entry->resources.memory_mib = cached->size.memory_mib;
    entry->resources.disk_mib = cached->size.disk_mib;
    entry->size.resources = &entry->resources;
    entry->size.snapshot_hash = cached->key;
    entry->size.warm_count = (uint32_t)warm_pool_count(machines->warm_pool, cached->root, cached->size);
    view->size_list[view->size_count++] = &entry->size;
}

static void add_template(struct report_view *view, struct machines *machines, size_t index)
{
    const struct root_image *root = &machines->catalog->roots[index];
    Bus__Template *template = view->template_list[index] = &view->templates[index];
    bus__template__init(template);
    template->name = root->name;
    template->digest = root->digest;
    template->built_at_ms = root->built_at_ms;
    template->size_bytes = root->size_bytes;
    template->sizes = &view->size_list[view->size_count];

    for (size_t i = 0; i < view->cached_count; i++) {
        if (view->cached[i].root == root) {
            add_size(view, machines, &view->cached[i]);
            template->n_sizes++;
        }
    }
}

void machines_describe(struct machines *machines, Bus__Host *report, void (*use)(void *context, const Bus__Host *),
                       void *context)
{
    CLEANUP(report_view_clear) struct report_view view = { 0 };
    report->n_templates = report_view_init(&view, machines) ? machines->catalog->count : 0;
    for (size_t i = 0; i < report->n_templates; i++)
        add_template(&view, machines, i);

    char compatibility[COMPATIBILITY_SIZE], older[ELDERS_MAX][COMPATIBILITY_SIZE];
    const char *older_list[ELDERS_MAX];
    machines_compatibility(machines, machines->driver, compatibility);
    for (size_t i = 0; i < machines->elders.count; i++) {
        machines_compatibility(machines, machines->elders.drivers[i], older[i]);
        older_list[i] = older[i];
    }
    report->older_compatibilities = older_list;
    report->n_older_compatibilities = machines->elders.count;
    report->compatibility = compatibility;
    report->templates = view.template_list;
    report->driver = machines->driver->name;
    report->accel = machines->driver->accel;
    report->driver_reason = machines->driver_reason;
    use(context, report);
}
