/* A guest's file as the body of a reply. */
#pragma once

#include "services/api/core/download.h"
#include "services/api/http/http.h"
#include "services/api/http/range.h"

/* The download lasts as long as the exchange. */
int content_open(struct http_exchange *http, const struct guest_ref *guest, struct file_name name,
                 struct download **out, struct error *err);

int content_reply_part(struct http_exchange *http, unsigned status, struct download *download, struct byte_range range,
                       struct error *err);

/* Replies with the file, or with what the request's Range asks of it. -ERANGE, with no reply and no error set, if it
 * has none of that: reply 416 and call content_add_size(), from which a client learns that it has everything. */
int content_reply(struct http_exchange *http, struct download *download, struct error *err);
int content_add_size(struct http_exchange *http, const struct download *download, struct error *err);
