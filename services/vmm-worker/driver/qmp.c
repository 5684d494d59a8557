#include "services/vmm-worker/driver/qmp.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define READ_BYTES 4096

int qmp_parse(struct reader *in, json_t **out)
{
    struct reader end = *in;
    reader_seek(&end, '\n');
    size_t size = in->left - end.left;
    if (size > QMP_MESSAGE_MAX_BYTES)
        return -EMSGSIZE;
    if (!reader_skip(&end, 1))
        return -EAGAIN;

    json_auto_t *message = json_loadb((const char *)in->next, size, 0, NULL);
    if (!json_is_object(message))
        return -EBADMSG;
    *in = end;
    *out = TAKE(message);
    return 0;
}

static int read_more(struct qmp *qmp)
{
    uint8_t *room = buffer_reserve(&qmp->input, READ_BYTES);
    if (!room)
        return -ENOMEM;
    if (deadline_passed(qmp->deadline) || deadline_poll(qmp->deadline, qmp->fd, POLLIN) < 0)
        return -ETIMEDOUT;

    ssize_t size = read(qmp->fd, room, READ_BYTES);
    if (size <= 0)
        return size == 0 ? -ECONNRESET : -errno;
    buffer_commit(&qmp->input, (size_t)size);
    return 0;
}

static int receive(struct qmp *qmp, json_t **out)
{
    struct reader in = reader_of(qmp->input.data, qmp->input.size);
    int r;
    while ((r = qmp_parse(&in, out)) == -EAGAIN) {
        r = read_more(qmp);
        if (r < 0)
            return r;
        in = reader_of(qmp->input.data, qmp->input.size);
    }
    if (r < 0)
        return r;
    buffer_consume(&qmp->input, qmp->input.size - in.left);

    const char *event = NULL;
    const char *status = NULL;
    if (json_unpack(*out, "{s:s, s:{s:s}}", "event", &event, "data", "status", &status) == 0 &&
        strcmp(event, "MIGRATION") == 0)
        text_copy(qmp->migration, sizeof qmp->migration, status);
    return 0;
}

static int send_command(struct qmp *qmp, const char *command, json_t *arguments)
{
    json_auto_t *request =
        json_pack("{s:s, s:o*, s:I}", "execute", command, "arguments", arguments, "id", ++qmp->last_id);
    CLEANUP(freep) char *text = json_dumps(request, JSON_COMPACT);
    if (!text)
        return -ENOMEM;

    /* One short command at a time always fits the socket's buffer. */
    return send(qmp->fd, text, strlen(text), MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static int await_reply(struct qmp *qmp, json_t **out)
{
    for (;;) {
        json_auto_t *message = NULL;
        int r = receive(qmp, &message);
        if (r < 0)
            return r;
        if (json_integer_value(json_object_get(message, "id")) == qmp->last_id) {
            *out = TAKE(message);
            return 0;
        }
    }
}

int qmp_call(struct qmp *qmp, const char *command, json_t *arguments, json_t **result, struct error *err)
{
    json_auto_t *reply = NULL;
    int r = send_command(qmp, command, arguments);
    if (r == 0)
        r = await_reply(qmp, &reply);
    if (r == -ETIMEDOUT)
        return error_set(err, r, "QEMU did not answer %s in time", command);
    if (r < 0)
        return error_errno(err, r, "QEMU did not answer %s", command);

    json_t *value = json_object_get(reply, "return");
    if (!value) {
        const char *cause = "no reason given";
        char safe[256];
        (void)json_unpack(reply, "{s:{s:s}}", "error", "desc", &cause);
        return error_set(err, -EIO, "QEMU refused %s: %s", command,
                         text_escape(cause, strlen(cause), safe, sizeof safe));
    }
    if (result)
        *result = json_incref(value);
    return 0;
}

int qmp_await_migration(struct qmp *qmp, struct error *err)
{
    while (strcmp(qmp->migration, "completed") != 0) {
        json_auto_t *message = NULL;
        int r = strcmp(qmp->migration, "failed") == 0 ? -EBADMSG : receive(qmp, &message);
        if (r < 0)
            return error_errno(err, r, "QEMU did not load the saved state");
    }
    return 0;
}

int qmp_init(struct qmp *qmp, int fd, struct deadline deadline, struct error *err)
{
    /* A late reply to an earlier conversation must not pass for one of ours. */
    *qmp = (struct qmp){ .fd = fd, .deadline = deadline, .last_id = (json_int_t)(random_u64() >> 16) };
    return qmp_call(qmp, "qmp_capabilities", NULL, NULL, err);
}

void qmp_clear(struct qmp *qmp)
{
    closep(&qmp->fd);
    buffer_clear(&qmp->input);
}
