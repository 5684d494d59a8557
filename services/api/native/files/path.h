/* The guest's path, and the user, that a request names. What comes out points into the request. */
#pragma once

#include "services/api/core/file.h"
#include "services/api/native/request.h"

#define PATH_MAX_BYTES 4096

/* A required field, named as in field.h. */
int path_field(const json_t *object, const char *name, const char **out, struct error *err);

/* The optional field `user`; "" without it. */
int path_user_field(const json_t *object, const char **out, struct error *err);

/* The path in the body's field of that name, and `user`. */
int path_from_body(const struct request *request, const char *name, struct file_name *out, struct error *err);

/* ?user=; "" without it. */
int path_user_from_query(const struct request *request, const char **out, struct error *err);

/* ?path= and ?user=. This path need not be UTF-8. */
int path_from_query(const struct request *request, struct file_name *out, struct error *err);
