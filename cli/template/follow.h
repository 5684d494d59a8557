/* A build, watched to its end. */
#pragma once

#include "cli/client/client.h"

#include <jansson.h>

/* Shows its log on stderr, over a bar, and replaces `build` with its later self. `steps` is an array of the labels of
 * the Dockerfile's steps. */
int build_follow(struct client *client, const char *template, const json_t *steps, bool is_quiet, json_t **build,
                 struct error *err);
