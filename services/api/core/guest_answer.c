#include "services/api/core/guest_answer.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <malloc.h>
#include <string.h>

/* Two bytes on the wire can become hundreds. These are above what the daemon's fullest replies take. */
#define LIST_MAX_BYTES ((size_t)8 * 1024 * 1024)
#define REPLY_MAX_BYTES ((size_t)512 * 1024)

static const struct {
    int code;
    enum error_kind kind;
} failures[] = {
    [GUEST__FAILURE__KIND__INTERNAL] = { -EREMOTEIO, ERROR_INTERNAL },
    [GUEST__FAILURE__KIND__INVALID] = { -EINVAL, ERROR_INVALID },
    [GUEST__FAILURE__KIND__UNKNOWN_STREAM] = { -ESRCH, ERROR_NOT_FOUND },
    [GUEST__FAILURE__KIND__PATH_NOT_FOUND] = { -ENOENT, ERROR_NOT_FOUND },
    [GUEST__FAILURE__KIND__DENIED] = { -EACCES, ERROR_FORBIDDEN },
    [GUEST__FAILURE__KIND__CONFLICT] = { -EEXIST, ERROR_CONFLICT },
    [GUEST__FAILURE__KIND__NO_SPACE] = { -ENOSPC, ERROR_PRECONDITION },
    [GUEST__FAILURE__KIND__EXHAUSTED] = { -ENOBUFS, ERROR_CAPACITY },
    [GUEST__FAILURE__KIND__REFUSED] = { -ECONNREFUSED, ERROR_UNAVAILABLE },
    [GUEST__FAILURE__KIND__UNSUPPORTED] = { -EOPNOTSUPP, ERROR_PRECONDITION },
    [GUEST__FAILURE__KIND__UNKNOWN_USER] = { -EINVAL, ERROR_INVALID },
};

static int failure_to_refusal(const Guest__Failure *failure, struct error *err)
{
    size_t row = (size_t)failure->kind < ARRAY_SIZE(failures) ? (size_t)failure->kind : GUEST__FAILURE__KIND__INTERNAL;
    char text[sizeof(err->message)];
    text_escape(failure->message, strlen(failure->message), text, sizeof(text));
    error_format(err, failures[row].kind, 0, "%s", text[0] ? text : "the sandbox's daemon refused the call");
    if (row == GUEST__FAILURE__KIND__PATH_NOT_FOUND)
        error_add_detail(err, "resource", "path");
    if (row == GUEST__FAILURE__KIND__UNKNOWN_USER)
        error_add_detail(err, "resource", "user");
    if (row == GUEST__FAILURE__KIND__NO_SPACE)
        error_add_detail(err, "resource", "disk");
    return failures[row].code;
}

struct tally {
    size_t used_bytes;
    bool is_exceeded;
};

static void *tally_alloc(void *context, size_t size)
{
    struct tally *tally = context;
    tally->is_exceeded |= tally->used_bytes + size > LIST_MAX_BYTES;
    void *block = tally->is_exceeded ? NULL : malloc(size);
    tally->used_bytes += malloc_usable_size(block);
    return block;
}

static void tally_free(void *context, void *block)
{
    struct tally *tally = context;
    tally->used_bytes -= malloc_usable_size(block);
    free(block);
}

static bool is_list(const Guest__Reply *reply)
{
    return reply->result_case == GUEST__REPLY__RESULT_FILES || reply->result_case == GUEST__REPLY__RESULT_PROCESSES ||
           reply->result_case == GUEST__REPLY__RESULT_PROCESS;
}

int guest_reply_decode(struct span message, Guest__Reply **out, struct error *err)
{
    struct tally tally = { 0 };
    ProtobufCAllocator allocator = { tally_alloc, tally_free, &tally };
    CLEANUP(message_freep) Guest__Reply *reply = guest__reply__unpack(&allocator, message.size, message.data);
    if (tally.is_exceeded || (reply && !is_list(reply) && tally.used_bytes > REPLY_MAX_BYTES))
        return guest_misbehaved(err, "a reply with too many parts");
    if (!reply)
        return guest_misbehaved(err, "a reply that cannot be decoded");
    if (reply->failure)
        return failure_to_refusal(reply->failure, err);
    *out = TAKE(reply);
    return 0;
}

void guest_answer_clear(struct guest_answer *answer)
{
    message_free(answer->reply);
    message_free(answer->envelope);
    *answer = (struct guest_answer){ 0 };
}

int guest_misbehaved(struct error *err, const char *what)
{
    return error_set(err, -EPROTO, "the sandbox's daemon sent %s", what);
}
