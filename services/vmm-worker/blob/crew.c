#include "services/vmm-worker/blob/crew.h"

#include "lib/cleanup.h"

#include <stdatomic.h>

#define HELPERS 3

struct crew {
    crew_step_fn *step;
    void *context;
    atomic_int result;
    struct error *err;
};

static void *work(void *argument)
{
    struct crew *crew = argument;
    struct error err = { 0 };
    int r = 1;
    while (r > 0 && crew->result == 0)
        r = crew->step(crew->context, &err);
    if (r < 0 && atomic_compare_exchange_strong(&crew->result, &(int){ 0 }, r))
        *crew->err = err;
    return NULL;
}

int crew_run(crew_step_fn *step, void *context, struct error *err)
{
    struct crew crew = { step, context, 0, err };
    pthread_t helpers[HELPERS];
    size_t count = 0;
    while (count < HELPERS && pthread_create(&helpers[count], NULL, work, &crew) == 0)
        count++;
    work(&crew);
    while (count > 0)
        pthread_join(helpers[--count], NULL);
    return crew.result;
}
