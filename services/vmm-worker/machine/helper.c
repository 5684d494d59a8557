#include "services/vmm-worker/machine/helper.h"

#include "lib/cleanup.h"
#include "lib/helper_link.h"
#include "lib/message.h"
#include "lib/text.h"
#include "services/vmm-worker/channel/own_call.h"
#include "services/vmm-worker/machine/internal.h"

#include <assert.h>
#include <semaphore.h>
#include <string.h>

#define REPLY_MAX_BYTES 1024

struct answer {
    sem_t arrived;
    int result;
    struct buffer *data;
    struct error *err;
};

char *helper_drive_path(const struct machines *machines, const struct helper_drive *drive, char out[PATH_MAX])
{
    return volume_path(machines->storage, drive->volume, drive->file, out);
}

static int boot(struct machine *machine, const struct helper_drive *drives, size_t drive_count,
                struct deadline deadline, struct error *err)
{
    const struct machines *machines = machine->machines;
    struct vm_plan plan;
    vm_plan_init(&plan, machines->storage, machines->settings, &machine->place, &machine->slot);

    char arguments[sizeof HELPER_KERNEL_ARGUMENT + VM_KERNEL_ARGUMENTS_MAX];
    text_format(arguments, sizeof arguments, HELPER_KERNEL_ARGUMENT " %s", plan.spec.kernel_arguments);
    plan.spec.kernel_arguments = arguments;
    plan.spec.has_no_network = true;

    char paths[VM_DRIVES_MAX][PATH_MAX];
    assert(drive_count <= VM_DRIVES_MAX);
    plan.spec.drive_count = drive_count;
    for (size_t i = 0; i < drive_count; i++)
        plan.spec.drives[i] =
            (struct vm_drive){ helper_drive_path(machines, &drives[i], paths[i]), drives[i].is_read_only };
    return machine->driver->boot(machine->driver, &plan.spec, deadline, &machine->vm, err);
}

int machine_boot_helper(struct machines *machines, const struct helper_drive *drives, size_t drive_count,
                        unsigned memory_mib, struct channel *channel, struct deadline deadline, struct machine **out,
                        struct error *err)
{
    struct machine_place place = { .size = { .vcpus = 1, .memory_mib = memory_mib },
                                   .kernel = machines->catalog->kernel };
    CLEANUP(machine_destroyp) struct machine *machine = machine_new(machines, &place, channel);
    if (!machine)
        return error_no_memory(err);
    struct cgroup_limits limits = machine_limits(place.size);
    int r = slot_create(machines->slots, &limits, &machine->slot, err);
    if (r < 0)
        return r;
    machine->has_slot = true;
    machine->place.slot = machine->slot.index;

    r = machine_explain(machine, boot(machine, drives, drive_count, deadline, err), err);
    if (r == 0)
        r = machine_connect(machine, deadline, err);
    if (r == 0)
        *out = TAKE(machine);
    return r;
}

static int take_reply(struct span message, struct span data, struct buffer *out, struct error *err)
{
    CLEANUP(message_freep)
    Guest__Reply *reply =
        message.size <= REPLY_MAX_BYTES ? guest__reply__unpack(NULL, message.size, message.data) : NULL;
    if (!reply)
        return error_refuse(err, ERROR_PRECONDITION, "the helper VM sent a malformed reply");
    if (reply->failure) {
        char text[sizeof err->message];
        text_escape(reply->failure->message, strlen(reply->failure->message), text, sizeof text);
        return error_refuse(err, ERROR_PRECONDITION, "%s", text);
    }
    return out && data.size > 0 && buffer_append(out, data.data, data.size) < 0 ? error_no_memory(err) : 0;
}

static void on_answer(void *context, struct span message, struct span data, const struct error *failure)
{
    struct answer *answer = context;
    answer->result = failure ? error_refuse(answer->err, failure->kind, "%s", failure->message)
                             : take_reply(message, data, answer->data, answer->err);
    sem_post(&answer->arrived);
}

static int ask(struct channel *channel, Helper__Call *call, struct buffer *data, struct deadline deadline,
               struct error *err)
{
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_HELPER;
    request.helper = call;
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(&request.base, &packed) < 0)
        return error_no_memory(err);

    struct answer answer = { .data = data, .err = err };
    sem_init(&answer.arrived, 0, 0);
    struct channel_call own = {
        .message = { packed.data, packed.len }, .deadline = deadline, .done = on_answer, .context = &answer
    };
    int r = channel_queue_own(channel, &own, err);
    if (r < 0)
        return r;
    TEMP_FAILURE_RETRY(sem_wait(&answer.arrived));
    return answer.result;
}

int machine_ask_helper(struct machine *machine, Helper__Call *call, struct buffer *data, struct deadline deadline,
                       struct error *err)
{
    int r = ask(machine->channel, call, data, deadline, err);
    if (r == 0 || err->kind != ERROR_UNAVAILABLE)
        return r;
    r = machine_explain(machine, error_set(err, r, "the helper VM has ended"), err);
    err->kind = ERROR_PRECONDITION;
    return r;
}
