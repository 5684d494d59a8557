/* The parser behind core/guest.h. */
#pragma once

#include "services/api/core/guest.h"

/* A reply that holds a Failure becomes the error, as guest_ask() describes. */
int guest_reply_decode(struct span message, Guest__Reply **out, struct error *err);
