#include "services/api/core/template/depot.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/fleet.h"

/* Longer than a read of a log may wait. */
#define CALL_MS ((uint64_t)2 * CORE_CALL_MS)

struct hosts {
    size_t count;
    struct {
        char text[NAME_SIZE];
    } * names;
};

static void hosts_clear(struct hosts *hosts)
{
    free(hosts->names);
}

static int add_host(void *context, const void *record)
{
    struct hosts *hosts = context;
    const Bus__Host *host = record;
    if (!name_is_valid(host->name))
        return 1;
    void *names = reallocarray(hosts->names, hosts->count + 1, sizeof(*hosts->names));
    if (!names)
        return -ENOMEM;
    hosts->names = names;
    (void)text_copy(hosts->names[hosts->count++].text, NAME_SIZE, host->name);
    return 1;
}

/* Fails only if no host has the tenant's templates and one has not answered. */
static int find_keeper(struct template_ref *ref, const struct hosts *hosts, struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        struct template_ref asked = *ref;
        (void)text_copy(asked.host, sizeof(asked.host), hosts->names[i].text);
        Bus__TemplateRef from_start = template_ref_message(&asked);
        CLEANUP(message_freep) Bus__OwnTemplates *page = NULL;
        int r = depot_call(&asked, "list", &from_start.base, &bus__own_templates__descriptor, &page, err);
        if (r < 0) {
            result = r;
        } else if (page->n_templates > 0) {
            *ref = asked;
            return 0;
        }
    }
    return result;
}

int template_ref_init(struct template_ref *ref, struct core *core, struct tenant_id tenant, const char *name,
                      struct error *err)
{
    CLEANUP(hosts_clear) struct hosts hosts = { 0 };
    int r = fleet_visit(core, add_host, &hosts, err);
    if (r < 0)
        return r;
    if (hosts.count == 0)
        return error_refuse(err, ERROR_UNAVAILABLE, "no worker has reported yet");

    *ref = (struct template_ref){ core, tenant };
    (void)text_copy(ref->host, sizeof(ref->host), hosts.names[0].text);
    r = hosts.count > 1 ? find_keeper(ref, &hosts, err) : 0;
    if (r < 0)
        return r;
    if (text_copy(ref->name, sizeof(ref->name), name) < 0)
        return error_refuse(err, ERROR_INVALID, "a template's name has at most %d bytes", TEMPLATE_NAME_SIZE - 1);
    return 0;
}

Bus__TemplateRef template_ref_message(const struct template_ref *ref)
{
    Bus__TemplateRef message = BUS__TEMPLATE_REF__INIT;
    message.tenant = ref->tenant.text;
    message.name = ref->name;
    return message;
}

int depot_call(const struct template_ref *ref, const char *method, const ProtobufCMessage *request,
               const ProtobufCMessageDescriptor *reply_type, void *reply, struct error *err)
{
    char subject[BUS_SUBJECT_SIZE];
    (void)text_format(subject, sizeof(subject), SUBJECT_DEPOT ".%s.%s", ref->host, method);
    return bus_call(ref->core->bus, subject, request, reply_type, reply, deadline_in(CALL_MS), err);
}
