/* A file as it was: an ordinary download, from a view of the snapshot in place of the sandbox. */
#include "lib/random.h"
#include "proto/inspect.pb-c.h"
#include "services/api/core/worker.h"
#include "services/api/native/deltas/deltas.h"
#include "services/api/native/deltas/query.h"
#include "services/api/native/files/files.h"
#include "services/api/native/files/path.h"

#include <stdlib.h>

static void close_view(void *context)
{
    struct guest_ref *guest = context;
    Bus__ViewRequest view = BUS__VIEW_REQUEST__INIT;
    view.id = guest->view;
    worker_tell(&guest->sandbox, "view_close", &view.base);
    free(guest);
}

/* The view lasts as long as the exchange. */
static int open_view(struct request *request, const char *snapshot, struct guest_ref *guest, struct error *err)
{
    struct guest_ref *kept = malloc(sizeof(*kept));
    if (!kept)
        return error_no_memory(err);
    Bus__ViewRequest view = BUS__VIEW_REQUEST__INIT;
    view.id = guest->view = random_u64();
    view.snapshot = snapshot;
    int r = worker_call(&guest->sandbox, "view_open", &view.base, &bus__empty__descriptor, NULL,
                        deadline_in(DELTAS_CALL_MS), err);
    *kept = *guest;
    http_defer(request->http, close_view, kept);
    return r;
}

int handle_snapshot_file(struct request *request, struct error *err)
{
    const char *snapshot = NULL;
    struct file_name name;
    struct guest_ref guest;
    int r = query_snapshot(request, "snapshot", NULL, &snapshot, err);
    if (r >= 0)
        r = query_path(request, NULL, &name.path, err);
    if (r >= 0)
        r = path_user_from_query(request, &name.user, err);
    if (r >= 0)
        r = request_guest(request, &guest, err);
    if (r >= 0)
        r = open_view(request, snapshot, &guest, err);
    if (r < 0)
        return r;

    r = files_reply_download(request, &guest, name, err);
    if (r == -EREMOTEIO) {
        err->kind = ERROR_PRECONDITION;
        return error_wrap(err, r, "the snapshot's file system is damaged");
    }
    return r;
}
