/* Uploads the files of a build, unless the server has them. Each upload's key is a digest of its content. */
#pragma once

#include "cli/client/client.h"
#include "cli/template/ignore.h"
#include "proto/template.pb-c.h"

struct parcel_key {
    char text[65];
};

struct build_context {
    const char *directory;
    struct ignore ignore;
};

/* `template` is safe in a URL. */
int parcel_send_archive(struct client *client, const char *template, const char *path, struct parcel_key *out,
                        struct error *err);

/* Sends what one COPY takes from the context, so that a change elsewhere leaves the step cached. */
int parcel_send_sources(struct client *client, const char *template, const struct build_context *context,
                        const Bus__Step *step, struct parcel_key *out, struct error *err);
