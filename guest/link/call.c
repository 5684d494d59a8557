#include "guest/link/call.h"

#include "guest/link/uplink.h"
#include "lib/cleanup.h"
#include "lib/message.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#define CALLS_MAX 8192
#define WAIT_MAX_MS 600000U
#define ONCE_KEPT 1024
#define ONCE_REPLY_MAX_BYTES 1024

static const struct {
    int code;
    Guest__Failure__Kind kind;
} failure_kinds[] = {
    { EINVAL, GUEST__FAILURE__KIND__INVALID },        { ENOTDIR, GUEST__FAILURE__KIND__INVALID },
    { EISDIR, GUEST__FAILURE__KIND__INVALID },        { ELOOP, GUEST__FAILURE__KIND__INVALID },
    { ENAMETOOLONG, GUEST__FAILURE__KIND__INVALID },  { EXDEV, GUEST__FAILURE__KIND__INVALID },
    { EFBIG, GUEST__FAILURE__KIND__INVALID },         { EBADF, GUEST__FAILURE__KIND__UNKNOWN_STREAM },
    { ENOENT, GUEST__FAILURE__KIND__PATH_NOT_FOUND }, { EACCES, GUEST__FAILURE__KIND__DENIED },
    { EPERM, GUEST__FAILURE__KIND__DENIED },          { EROFS, GUEST__FAILURE__KIND__DENIED },
    { EEXIST, GUEST__FAILURE__KIND__CONFLICT },       { ENOTEMPTY, GUEST__FAILURE__KIND__CONFLICT },
    { EBUSY, GUEST__FAILURE__KIND__CONFLICT },        { ETXTBSY, GUEST__FAILURE__KIND__CONFLICT },
    { ESRCH, GUEST__FAILURE__KIND__CONFLICT },        { EPIPE, GUEST__FAILURE__KIND__CONFLICT },
    { ENOSPC, GUEST__FAILURE__KIND__NO_SPACE },       { EDQUOT, GUEST__FAILURE__KIND__NO_SPACE },
    { ENOMEM, GUEST__FAILURE__KIND__EXHAUSTED },      { EAGAIN, GUEST__FAILURE__KIND__EXHAUSTED },
    { EMFILE, GUEST__FAILURE__KIND__EXHAUSTED },      { ENFILE, GUEST__FAILURE__KIND__EXHAUSTED },
    { ECONNREFUSED, GUEST__FAILURE__KIND__REFUSED },  { EOPNOTSUPP, GUEST__FAILURE__KIND__UNSUPPORTED },
    { EUSERS, GUEST__FAILURE__KIND__UNKNOWN_USER },
};

static size_t call_count;
static LIST_HEAD(, call) once_in_progress;

/* The latest results of `once` calls, as packed replies. */
static struct once_result {
    uint64_t key;
    ProtobufCBinaryData reply;
} once_results[ONCE_KEPT];
static size_t once_next;

static void call_free(struct call *call)
{
    if (call->queue)
        TAILQ_REMOVE(call->queue, call, entry);
    if (call->is_first_once)
        LIST_REMOVE(call, once_entry);
    alarm_cancel(&call->patience);
    message_free(call->request);
    free(call->data_copy);
    free(call);
    call_count--;
}

static void send_packed(struct call *call, struct span message, const struct span *data, size_t data_count)
{
    uplink_reply(call->link, call->id, message, data, data_count);
    for (struct call *repeat = TAILQ_FIRST(&call->repeats), *next; repeat; repeat = next) {
        next = TAILQ_NEXT(repeat, entry);
        uplink_reply(repeat->link, repeat->id, message, data, data_count);
        call_free(repeat);
    }
    call_free(call);
}

/* Returns true if the call is a repeat, and is taken care of. */
static bool join_once(struct call *call)
{
    uint64_t key = call->request->once;
    for (size_t i = 0; i < ONCE_KEPT; i++) {
        const struct once_result *result = &once_results[i];
        if (result->key == key) {
            send_packed(call, (struct span){ result->reply.data, result->reply.len }, NULL, 0);
            return true;
        }
    }
    struct call *first;
    LIST_FOREACH (first, &once_in_progress, once_entry) {
        if (first->request->once == key) {
            call_park(call, &first->repeats, NULL);
            return true;
        }
    }
    call->is_first_once = true;
    LIST_INSERT_HEAD(&once_in_progress, call, once_entry);
    return false;
}

static void remember_once(uint64_t key, const Guest__Reply *reply)
{
    /* That call did not act, and the next try may. */
    if (reply->failure && reply->failure->kind == GUEST__FAILURE__KIND__EXHAUSTED)
        return;
    struct once_result result = { .key = key };
    if (message_pack(&reply->base, &result.reply) < 0)
        return;
    free(once_results[once_next].reply.data);
    once_results[once_next] = result;
    once_next = (once_next + 1) % ONCE_KEPT;
}

static void refuse(struct call *call, int code, const char *reason)
{
    struct error err = { 0 };
    call_finish(call, error_set(&err, code, "%s", reason), &err);
}

struct call *call_accept(const struct frame *frame)
{
    struct call *call = calloc(1, sizeof(*call));
    if (!call)
        return NULL;
    call_count++;
    call->link = frame->link;
    call->id = frame->call;
    call->data = frame->data;
    TAILQ_INIT(&call->repeats);
    call->request = guest__request__unpack(NULL, frame->message.size, frame->message.data);

    if (!call->request)
        refuse(call, -EINVAL, "the call is malformed");
    else if (call_count > CALLS_MAX)
        refuse(call, -EAGAIN, "too many calls are waiting in the sandbox");
    else if (!call->request->once || !join_once(call))
        return call;
    return NULL;
}

int call_keep_data(struct call *call, struct error *err)
{
    if (!call->data.size)
        return 0;
    call->data_copy = malloc(call->data.size);
    if (!call->data_copy)
        return error_no_memory(err);
    call->data.data = memcpy(call->data_copy, call->data.data, call->data.size);
    return 0;
}

static void on_patience(struct alarm *alarm)
{
    struct call *call = OWNER_OF(alarm, struct call, patience);
    call->impatient(call);
}

void call_park(struct call *call, struct call_queue *queue, void (*impatient)(struct call *call))
{
    call->queue = queue;
    TAILQ_INSERT_TAIL(queue, call, entry);
    if (!impatient)
        return;
    call->impatient = impatient;
    call->patience.due = on_patience;
    alarm_set(&call->patience, MIN(call->request->wait_ms, WAIT_MAX_MS));
}

void call_reply(struct call *call, const Guest__Reply *reply, const struct span *data, size_t data_count)
{
    /* Untouched pages cost nothing, and a reply never fails for want of memory. */
    static uint8_t packed[FRAME_PAYLOAD_MAX_BYTES];
    assert(guest__reply__get_packed_size(reply) <= sizeof(packed));
    size_t size = guest__reply__pack(reply, packed);
    /* Only reads have large replies, and they are safe to do again. */
    if (call->is_first_once && size <= ONCE_REPLY_MAX_BYTES && !data_count)
        remember_once(call->request->once, reply);
    send_packed(call, (struct span){ packed, size }, data, data_count);
}

void call_finish(struct call *call, int result, const struct error *err)
{
    Guest__Reply reply = GUEST__REPLY__INIT;
    Guest__Failure failure = GUEST__FAILURE__INIT;
    if (result < 0) {
        for (size_t i = 0; i < ARRAY_SIZE(failure_kinds); i++)
            if (failure_kinds[i].code == -result)
                failure.kind = failure_kinds[i].kind;
        failure.message = err->message;
        reply.failure = &failure;
    }
    call_reply(call, &reply, NULL, 0);
}

void call_finish_all(struct call_queue *queue, int result, const struct error *err)
{
    for (struct call *call = TAILQ_FIRST(queue), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        call_finish(call, result, err);
    }
}

void call_dispatch(const struct frame *frame, call_handler *const *handlers, size_t count, const char *unserved)
{
    struct call *call = call_accept(frame);
    if (!call)
        return;
    size_t which = call->request->call_case;
    call_handler *handler = which < count ? handlers[which] : NULL;
    struct error err = { 0 };
    int r = handler ? handler(call, &err) : error_set(&err, -EOPNOTSUPP, "%s", unserved);
    if (r < 0)
        call_finish(call, r, &err);
}
