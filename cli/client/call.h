/* JSON calls to the API. They ride out a restart, and carry an Idempotency-Key so that a repeat acts once. */
#pragma once

#include "cli/client/exchange.h"

#define OPERATION_MAX_MS ((uint64_t)30 * 60 * 1000)

/* A path with its query. It has room for a guest's longest path, percent-encoded. */
struct api_path {
    char text[16384];
};

/* What is formatted must be safe in a URL: literals, numbers and parsed IDs. */
void api_path_format(struct api_path *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds a query parameter of any text, unless the value is NULL. Returns an error if the path has grown too long. */
int api_path_add(struct api_path *path, const char *name, const char *value, struct error *err);

/* `reply` may be NULL. */
int call_json(struct client *client, struct api_request request, json_t **reply, struct error *err);
int call_get(struct client *client, const char *path, json_t **reply, struct error *err);

int call_pages(struct client *client, const struct api_path *path,
               int (*visit)(void *context, const json_t *page, struct error *err), void *context, struct error *err);

/* Every page of a list, as one array. */
int call_list(struct client *client, const struct api_path *path, json_t **items, struct error *err);

/* For a call that answers Accepted, with `?wait=true` in its path: gives the operation once it has ended, whether
 * it succeeded or not. */
int call_operation(struct client *client, struct api_request request, json_t **operation, struct error *err);
