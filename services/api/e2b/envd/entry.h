/* A guest's files as E2B describes them. What the guest says of one is hostile. */
#pragma once

#include "services/api/core/file.h"
#include "services/api/e2b/request.h"

/* A request's path, which `name` is the field of. NULL and "" stand for the user's home. */
int envd_name_of(const struct e2b_request *request, const char *name, const char *path, struct file_name *out,
                 struct error *err);

/* The same for a field of the body. */
int envd_name_parse(const struct e2b_request *request, const char *name, struct file_name *out, struct error *err);

/* These give NULL without memory. */
json_t *envd_entry_to_json(const Guest__File *file);
json_t *envd_variables_to_json(Guest__Variable *const *variables, size_t count);

/* What is at the end of it, if it is a link. */
Guest__File__Type envd_entry_type(const Guest__File *file);

/* For message_free(). */
int envd_entry_read(struct e2b_request *request, struct file_name name, Guest__File **out, struct error *err);
