#include "services/api/core/template/depot.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/standin.h"

/* Longer than a read of a log may wait. */
#define CALL_MS ((uint64_t)2 * CORE_CALL_MS)

int template_ref_init(struct template_ref *ref, struct core *core, struct tenant_id tenant, const char *name,
                      struct error *err)
{
    *ref = (struct template_ref){ core, tenant };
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
    struct core *core = ref->core;
    CLEANUP(message_freep) Bus__Catalogue *catalogue = NULL;
    int r = bucket_get(core->bus, BUCKET_DEPOTS, ref->tenant.text, &bus__catalogue__descriptor, &catalogue, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    bool has_keeper = catalogue && name_is_valid(catalogue->host);
    bool can_move = !has_keeper || catalogue->bundle[0];
    char host[NAME_SIZE] = "";
    if (has_keeper)
        (void)text_copy(host, sizeof(host), catalogue->host);
    if (can_move && (!has_keeper || host_is_gone(core, host)) && !standin_choose(core, ref->tenant.text, host))
        return error_refuse(err, ERROR_UNAVAILABLE, "no worker has reported yet");

    for (bool is_first = true;; is_first = false) {
        char subject[BUS_SUBJECT_SIZE];
        (void)text_format(subject, sizeof(subject), SUBJECT_DEPOT ".%s.%s", host, method);
        r = bus_call(core->bus, subject, request, reply_type, reply, deadline_in(CALL_MS), err);
        bool is_silent = r < 0 && (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_TIMEOUT);
        if (!is_silent || !is_first || !can_move || !standin_choose(core, ref->tenant.text, host))
            return r;
    }
}
