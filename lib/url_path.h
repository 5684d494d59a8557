/* Whether a request's path lies under a prefix. Servers differ in how they decode a path, so there are three
 * answers, each safe for its purpose. A path here has no query string, and a prefix matches whole segments. */
#pragma once

#include <stdbool.h>

#define URL_PATH_SIZE 8192

/* It starts with a slash, and has no %, ;, backslash, //, dot segment, space or control. Prefixes must be so. */
bool url_path_is_plain(const char *path);

/* For a credential: it is plain, and under the prefix. */
bool url_path_is_plainly_under(const char *path, const char *prefix);

/* For allowing: it is under the prefix, and no way of decoding it leads out. */
bool url_path_stays_under(const char *path, const char *prefix);

/* For denying: some server might take it to be under the prefix. */
bool url_path_may_be_under(const char *path, const char *prefix);
