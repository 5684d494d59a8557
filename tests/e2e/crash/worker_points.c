/* A point before each step, one after the last, and one once the result is recorded. */
#include <dlfcn.h>
#include <stdlib.h>

#include "lib/text.h"
#include "services/vmm-worker/lifecycle/table.h"
#include "services/vmm-worker/tenancy/standing.h"
#include "tests/e2e/crash/point.h"

#define LIST_NAME_SIZE 64

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap fixes these names. */
typeof(steps_run) __real_steps_run, __wrap_steps_run;
typeof(standing_settle) __real_standing_settle, __wrap_standing_settle;

/* A row's number, or the symbol of a list outside the table. */
static void list_name(const struct step *const *steps, char out[LIST_NAME_SIZE])
{
    for (size_t i = 0; i < lifecycle_table_size; i++)
        if (steps == lifecycle_table[i].steps) {
            text_format(out, LIST_NAME_SIZE, "%zu", i);
            return;
        }
    Dl_info symbol;
    /* A list with another name, or none, would escape the matrix. */
    if (!dladdr(steps, &symbol) || !symbol.dli_sname || !text_after(symbol.dli_sname, "lifecycle_"))
        abort();
    text_copy(out, LIST_NAME_SIZE, symbol.dli_sname);
}

int __wrap_steps_run(struct job *job, const struct step *const *steps, struct error *err)
{
    char name[LIST_NAME_SIZE];
    list_name(steps, name);
    for (size_t i = 0;; i++) {
        point_reach("%s %s %zu\n", job->sandbox->id.text, name, i);
        if (!steps[i])
            return 0;
        int r = __real_steps_run(job, (const struct step *const[]){ steps[i], NULL }, err);
        if (r < 0)
            return r;
    }
}

/* A job calls this between recording its result and publishing it. */
void __wrap_standing_settle(struct worker *worker, const char *tenant, const char *job)
{
    point_reach("%s result recorded\n", job);
    __real_standing_settle(worker, tenant, job);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
