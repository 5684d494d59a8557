/* What JetStream says of itself and cnats 3.4 drops. cnats tells no server's version either. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"

#define WAIT_MS 5000
/* That of nats-server 2.12. Before 2.11 there is none. */
#define CLUSTER_API_LEVEL 2

natsStatus jetstream_ask(struct bus *bus, const char *subject, json_t **out)
{
    CLEANUP(nats_message_freep) natsMsg *reply = NULL;
    natsStatus status = natsConnection_Request(&reply, bus->connection, subject, NULL, 0, WAIT_MS);
    if (status != NATS_OK)
        return status;
    /* nats-server 2.10 gives 2^64 - 1 for "no limit", which is too large for one of jansson's integers. */
    json_auto_t *answer =
        json_loadb(natsMsg_GetData(reply), (size_t)natsMsg_GetDataLength(reply), JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_object(answer) || json_object_get(answer, "error"))
        return NATS_ERR;
    *out = TAKE(answer);
    return NATS_OK;
}

bool jetstream_is_unfit_for_cluster(struct bus *bus)
{
    json_auto_t *account = NULL;
    return jetstream_ask(bus, "$JS.API.INFO", &account) == NATS_OK &&
           json_real_value(json_object_get(json_object_get(account, "api"), "level")) < CLUSTER_API_LEVEL;
}
