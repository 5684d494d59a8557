/* A network policy, from the options that describe one. The API checks it. */
#pragma once

#include "cli/arguments.h"
#include "lib/reader.h"

#include <jansson.h>

extern const struct command_option option_allow, option_profile, option_secret, option_policy;

#define POLICY_OPTIONS &option_allow, &option_profile, &option_secret, &option_policy

/* Gives NULL if none of the options was used. */
int policy_from_arguments(const struct arguments *args, json_t **out, struct error *err);

/* The one that allows nothing. NULL without memory. */
json_t *policy_closed(void);

/* The parsers of --policy's file, --allow and --secret. They do no I/O. */
int policy_document_parse(const char *origin, struct span text, json_t **out, struct error *err);
int policy_allow_parse(const char *text, json_t **entry, struct error *err);
int policy_secret_parse(const char *text, json_t **grant, struct error *err);
