#include "guest/files/operation.h"

#include "lib/cleanup.h"
#include "lib/message.h"

int file_operation_new(struct call *call, const char *path, const char *user, struct file_operation **out,
                       struct error *err)
{
    CLEANUP(freep) struct file_operation *operation = calloc(1, sizeof(*operation));
    if (!operation)
        return error_no_memory(err);
    operation->call = call;
    int r = path ? place_find(path, user, &operation->place, err) : 0;
    if (r >= 0)
        *out = TAKE(operation);
    return r;
}

static int run_work(struct chore *chore, struct error *err)
{
    struct file_operation *operation = OWNER_OF(chore, struct file_operation, chore);
    return operation->work(operation, err);
}

static void reply_results(const struct file_operation *operation)
{
    Guest__Reply reply = GUEST__REPLY__INIT;
    if (operation->file) {
        reply.result_case = GUEST__REPLY__RESULT_FILE;
        reply.file = operation->file;
    } else if (operation->files) {
        reply.result_case = GUEST__REPLY__RESULT_FILES;
        reply.files = operation->files;
    }
    struct span data = { operation->data.data, operation->data.size };
    call_reply(operation->call, &reply, &data, data.size ? 1 : 0);
}

static void on_work_done(struct chore *chore)
{
    struct file_operation *operation = OWNER_OF(chore, struct file_operation, chore);
    int r = operation->conclude ? operation->conclude(operation, chore->result, &chore->error) : chore->result;
    if (r < 0)
        call_finish(operation->call, r, &chore->error);
    else
        reply_results(operation);
    message_free(operation->file);
    message_free(operation->files);
    buffer_clear(&operation->data);
    free(operation);
}

void file_operation_start(struct file_operation *operation, file_work *work)
{
    operation->work = work;
    operation->chore.run = run_work;
    operation->chore.done = on_work_done;
    chore_start(&operation->chore);
}

int file_operation_run(struct call *call, const char *path, const char *user, file_work *work, struct error *err)
{
    struct file_operation *operation = NULL;
    int r = file_operation_new(call, path, user, &operation, err);
    if (r >= 0)
        file_operation_start(operation, work);
    return r;
}
