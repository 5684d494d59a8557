#include "services/api/core/guest_answer.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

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

int guest_reply_decode(struct span message, Guest__Reply **out, struct error *err)
{
    CLEANUP(message_freep) Guest__Reply *reply = guest__reply__unpack(NULL, message.size, message.data);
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
