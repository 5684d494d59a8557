#include "cli/copy/helper.h"

#include "cli/client/field.h"
#include "cli/process/stream.h"
#include "cli/signals.h"
#include "lib/cleanup.h"

#include <signal.h>

#define COMPLAINT_SHOWN_BYTES 400

int helper_run(struct copy *copy, json_t *command, int in_fd, struct outlet out, struct buffer *kept, struct error *err)
{
    CLEANUP(remote_clear) struct remote remote = { 0 };
    int r = signals_catch(err);
    if (r == 0)
        r = remote_init(&remote, copy->client, copy->sandbox, true, err);
    remote.out = out;
    if (r == 0)
        r = stream_run_command(copy->client, &remote, command, in_fd, err);
    if (r < 0)
        return r;
    if (remote.last_signal || remote.out.is_broken)
        return signals_exit_code(remote.last_signal ? remote.last_signal : SIGPIPE);

    const struct buffer *said = &remote.errors.kept;
    if (field_number(remote.exit, "exit_code") != 0) {
        const uint8_t *newline = said->size ? memchr(said->data, '\n', said->size) : NULL;
        size_t length = newline ? (size_t)(newline - said->data) : said->size;
        return error_set(err, -EIO, "the copy failed in the sandbox, with code %d: %.*s",
                         (int)field_number(remote.exit, "exit_code"),
                         (int)(length < COMPLAINT_SHOWN_BYTES ? length : COMPLAINT_SHOWN_BYTES),
                         length ? (const char *)said->data : "");
    }
    if (remote.output_was_lost)
        return error_set(err, -ENODATA, "part of the copy was lost on the way; copy it again");
    if (kept && (buffer_append(kept, remote.out.kept.data, remote.out.kept.size) < 0 || buffer_append(kept, "", 1) < 0))
        return error_no_memory(err);
    return 0;
}
