/* The files in a multipart/form-data body, as it arrives, with libmicrohttpd's parser. */
#pragma once

#include "services/api/http/http.h"

struct form_taker {
    const char *field; /* Parts with another name are passed over. */
    /* A part begins. `file_name` may be NULL, and lasts for the call. */
    int (*start)(void *context, const char *file_name, struct error *err);
    int (*take)(void *context, struct span bytes, struct error *err);
    void *context;
};

struct form;

bool form_is_sent(const struct http_exchange *http);

int form_open(const struct http_exchange *http, const struct form_taker *taker, struct form **out, struct error *err);
void form_freep(struct form **form);

/* After an error, or the finish, only free it. */
int form_feed(struct form *form, struct span bytes, struct error *err);

/* Refuses a form that was cut short. */
int form_finish(struct form *form, struct error *err);

/* Undoes, in place, what clients do to quotes and backslashes in a file's name. */
void form_unescape_name(char *name);
