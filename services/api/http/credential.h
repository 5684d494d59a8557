/* Finds a session's token or an API key in what a client sent. */
#pragma once

#include "lib/reader.h"

#define CREDENTIAL_SIZE 128

/* Whether something of either form lies anywhere in the text, valid or not. */
bool credential_is_within(struct span text);

/* What a client has put in Sec-WebSocket-Protocol, which is the only header that a browser lets it set. */
struct protocol_offer {
    char credential[CREDENTIAL_SIZE]; /* "" if there is none. */
    /* The one to answer with, since a browser insists on one: the first other protocol, or else the credential. */
    char answer[CREDENTIAL_SIZE];
};

/* `header` may be NULL. */
struct protocol_offer protocol_offer_parse(const char *header);
