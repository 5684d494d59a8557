/* Builds of templates. One runs on a thread of the API that started it. If that API ends, the next to read the build
 * runs it again, from the step cache. Results are for message_free(). */
#pragma once

#include "services/api/core/template/recipe.h"
#include "services/api/core/template/template.h"

#define BUILD_LOGIN_MAX_BYTES 8192

/* For a registry. It is kept only in memory. */
struct build_login {
    const char *username, *password;
};

/* Records a build that waits for its recipe. `build` has its ID, tags and size. `out` may be NULL. */
int build_open(const struct template_ref *template, Bus__Build *build, Bus__OwnTemplate **out, struct error *err);

/* Returns once it is under way. ERROR_CONFLICT if it has been started before. */
int build_start(const struct template_ref *template, const char *id, const Bus__Recipe *recipe,
                struct build_login login, struct error *err);

struct build_query {
    const char *id;
    uint64_t log_offset;
    uint32_t log_limit;
    uint32_t wait_ms; /* For the log to pass that offset, or the build to end. */
};

int build_read(const struct template_ref *template, struct build_query query, Bus__BuildView **out, struct error *err);

/* Reads it once it has ended, the client has hung up, or the deadline has passed. */
int build_await(const struct template_ref *template, const char *id, int client_fd, struct deadline deadline,
                Bus__BuildView **out, struct error *err);
