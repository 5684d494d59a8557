/* HTTP on a flow: one request and its response at a time, with both bodies streaming. request.c takes the request
 * upstream, response.c brings the answer back, and exchange.c joins them. */
#pragma once

#include "services/gateway/proxy/flow.h"
#include "services/gateway/proxy/http.h"

#include <zlib.h>

enum request_phase {
    REQUEST_HEAD,
    REQUEST_CONNECT,
    REQUEST_FORM, /* Gathering a body in which a grant may swap a field. */
    REQUEST_LEASE,
    REQUEST_BODY,
    REQUEST_SENT,
};

enum response_phase { RESPONSE_HEAD, RESPONSE_BODY, RESPONSE_DONE };

struct exchange {
    enum request_phase request_phase;
    struct message request;
    struct buffer request_body;
    char *path;
    size_t next_grant;
    uint64_t grants_revision;
    struct ask lease;
    bool wants_websocket;
    bool is_repeat; /* The connection has carried a request before. */

    enum response_phase response_phase;
    struct message response;
    struct buffer response_body;
    bool is_masked;
    bool is_inflating;
    bool has_inflated_all;
    z_stream inflater;
};

bool exchange_start(struct flow *flow);
bool exchange_step(struct flow *flow);
void exchange_free(struct exchange *exchange);

/* Answers in the server's place and ends the flow. `retry_after` may be NULL. */
bool exchange_answer(struct flow *flow, enum http_status status, const char *retry_after, const char *reason);

bool request_step(struct flow *flow);
bool response_step(struct flow *flow);
