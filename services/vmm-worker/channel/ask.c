/* The worker's own calls: the only replies from a guest that it decodes. */
#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/text.h"
#include "services/vmm-worker/channel/own_call.h"

#include <semaphore.h>
#include <string.h>

#define REPLY_MAX_BYTES 4096

struct answer {
    sem_t arrived;
    int result;
    Guest__Reply *reply;
    struct error *err;
};

static void on_answer(void *context, struct span message, struct span data, const struct error *failure)
{
    (void)data;
    struct answer *answer = context;
    if (!failure && message.size <= REPLY_MAX_BYTES)
        answer->reply = guest__reply__unpack(NULL, message.size, message.data);
    if (failure)
        answer->result = error_refuse(answer->err, failure->kind, "%s", failure->message);
    else if (!answer->reply)
        answer->result = error_set(answer->err, -EBADMSG, "the guest's daemon sent a malformed reply");
    sem_post(&answer->arrived);
}

int channel_ask(struct channel *channel, const Guest__Request *request, Guest__Reply **reply, struct deadline deadline,
                struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(&request->base, &packed) < 0)
        return error_no_memory(err);

    struct answer answer = { .err = err };
    sem_init(&answer.arrived, 0, 0);
    struct channel_call call = {
        .message = { packed.data, packed.len },
        .deadline = deadline,
        .done = on_answer,
        .context = &answer,
    };
    int r = channel_queue_own(channel, &call, err);
    if (r < 0)
        return r;
    /* The channel ends every call by its deadline. */
    TEMP_FAILURE_RETRY(sem_wait(&answer.arrived));
    CLEANUP(message_freep) Guest__Reply *received = answer.reply;
    if (answer.result < 0)
        return answer.result;

    const Guest__Failure *failure = received->failure;
    if (failure) {
        char text[256];
        text_escape(failure->message, strlen(failure->message), text, sizeof(text));
        return error_set(err, failure->kind == GUEST__FAILURE__KIND__NO_SPACE ? -ENOSPC : -EIO, "in the guest: %s",
                         text);
    }
    if (reply)
        *reply = TAKE(received);
    return 0;
}
