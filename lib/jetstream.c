/* What JetStream says of itself and cnats 3.4 drops. cnats tells no server's version either. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"

#define WAIT_MS 5000
/* That of nats-server 2.12. Before 2.11 there is none. */
#define CLUSTER_API_LEVEL 2

int jetstream_ask(struct bus *bus, const char *subject, const char *request, json_t **out, struct error *err)
{
    CLEANUP(freep) char *reply = NULL;
    int r = bus_ask_server(bus, subject, request, &reply, deadline_in(WAIT_MS), err);
    if (r < 0)
        return r;
    /* nats-server 2.10 gives 2^64 - 1 for "no limit", which is too large for one of jansson's integers. */
    json_auto_t *answer = json_loads(reply, JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *refusal = json_object_get(answer, "error");
    if (json_real_value(json_object_get(refusal, "err_code")) == JSNoMessageFoundErr)
        return error_refuse(err, ERROR_NOT_FOUND, "the bus has no such message");
    if (!json_is_object(answer) || refusal)
        return error_refuse(err, ERROR_UNAVAILABLE, "the bus refused %s: %s", subject, reply);
    *out = TAKE(answer);
    return 0;
}

bool jetstream_is_unfit_for_cluster(struct bus *bus)
{
    json_auto_t *account = NULL;
    return jetstream_ask(bus, "$JS.API.INFO", "", &account, &(struct error){ 0 }) == 0 &&
           json_real_value(json_object_get(json_object_get(account, "api"), "level")) < CLUSTER_API_LEVEL;
}
