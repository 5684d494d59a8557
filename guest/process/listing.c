/* Pages of the commands in memory and the retained ones on the disk, in the order of their IDs. */
#include "guest/process/calls.h"

#include "guest/process/record.h"
#include "guest/process/task.h"
#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/text.h"

#include <dirent.h>
#include <string.h>

#define PAGE_MAX 1000

/* The lowest IDs after the cursor: one more than fit, which shows that there is another page. */
struct candidates {
    const char *after;
    size_t count_max;
    size_t count;
    char ids[PAGE_MAX + 1][NAME_SIZE];
};

static void consider(struct candidates *candidates, const char *id)
{
    if (strcmp(id, candidates->after) <= 0)
        return;
    size_t place = candidates->count;
    while (place && strcmp(candidates->ids[place - 1], id) > 0)
        place--;
    if (place == candidates->count_max)
        return;
    candidates->count += candidates->count < candidates->count_max;
    memmove(candidates->ids[place + 1], candidates->ids[place], (candidates->count - 1 - place) * NAME_SIZE);
    (void)text_copy(candidates->ids[place], NAME_SIZE, id);
}

static void consider_tasks(struct candidates *candidates, const struct task_list *tasks)
{
    const struct task *task;
    TAILQ_FOREACH (task, tasks, entry)
        consider(candidates, task->stream.id);
}

/* A number may have been used before, so the newest counts. */
static void consider_pid(struct candidates *candidates, uint32_t pid)
{
    const struct task_list *lists[] = { tasks_live(), tasks_ended() };
    for (size_t i = 0; i < ARRAY_SIZE(lists) && candidates->count == 0; i++) {
        const struct task *task;
        TAILQ_FOREACH_REVERSE (task, lists[i], task_list, entry)
            if (task->feed.pid == pid && candidates->count == 0)
                consider(candidates, task->stream.id);
    }
}

static void consider_records(struct candidates *candidates)
{
    DIR *directory = opendir(RECORDS_DIR);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (name_is_valid(entry->d_name) && !stream_table_peek(entry->d_name))
            consider(candidates, entry->d_name);
    closedir(directory);
}

/* For message_free(), or NULL. A record is not brought into the table, where it would push others out. */
static Guest__Process *describe(const char *id)
{
    struct stream *stream = stream_table_peek(id);
    if (stream) {
        Guest__Process process = task_view(OWNER_OF(stream, struct task, stream));
        return message_copy(&process.base);
    }
    CLEANUP(message_freep) Guest__Retained *record = record_load(id);
    if (!record)
        return NULL;
    Guest__Exit exit = record_exit(id, record);
    Guest__Process process = *record->process;
    process.exit = &exit;
    return message_copy(&process.base);
}

static void reply_page(struct call *call, const struct candidates *candidates)
{
    Guest__Process *entries[PAGE_MAX];
    Guest__Processes page = GUEST__PROCESSES__INIT;
    page.processes = entries;
    size_t size = 0;
    for (size_t i = 0; i < candidates->count && !page.more; i++) {
        CLEANUP(message_freep) Guest__Process *process = describe(candidates->ids[i]);
        size += process ? guest__process__get_packed_size(process) + CALL_LIST_ENTRY_BYTES : 0;
        page.more = i + 1 == candidates->count_max || size > CALL_LIST_MAX_BYTES;
        if (process && !page.more)
            entries[page.n_processes++] = TAKE(process);
    }

    Guest__Reply reply = GUEST__REPLY__INIT;
    reply.result_case = GUEST__REPLY__RESULT_PROCESSES;
    reply.processes = &page;
    call_reply(call, &reply, NULL, 0);
    for (size_t i = 0; i < page.n_processes; i++)
        message_free(entries[i]);
}

int serve_list_processes(struct call *call, struct error *err)
{
    const Guest__ListProcesses *request = call->request->list_processes;
    CLEANUP(freep) struct candidates *candidates = malloc(sizeof(*candidates));
    if (!candidates)
        return error_no_memory(err);
    candidates->after = request->after;
    candidates->count = 0;
    candidates->count_max = (request->limit && request->limit < PAGE_MAX ? request->limit : PAGE_MAX) + 1;

    if (request->pid)
        consider_pid(candidates, request->pid);
    else
        consider_tasks(candidates, tasks_live());
    if (request->include_exited && !request->pid) {
        consider_tasks(candidates, tasks_ended());
        consider_records(candidates);
    }
    reply_page(call, candidates);
    return 0;
}
