#include "services/vmm-worker/inspect/inspect.h"

#include "services/vmm-worker/inspect/listings.h"
#include "services/vmm-worker/inspect/view.h"

int inspect_start(struct worker *worker, struct error *err)
{
    worker->helpers = helpers_new(worker);
    worker->listings = listings_new(worker->alarms);
    worker->views = views_new();
    return worker->helpers && worker->listings && worker->views ? 0 : error_no_memory(err);
}
