#include "lib/grant.h"

#include "lib/host_name.h"
#include "lib/url_path.h"

#include <string.h>

bool grant_covers(const Bus__Grant *grant, const Bus__LeaseRequest *request)
{
    bool has_method = grant->n_methods == 0;
    for (size_t i = 0; i < grant->n_methods; i++)
        has_method |= strcmp(grant->methods[i], request->method) == 0;
    return has_method && host_name_matches(grant->host, request->host) &&
           (grant->port == 0 || grant->port == request->port) && (request->is_tls || grant->allows_plaintext) &&
           (!*grant->path_prefix || url_path_is_plainly_under(request->path, grant->path_prefix));
}

bool grant_is_placed_like(const Bus__Grant *grant, const Bus__Grant *other)
{
    return strcmp(grant->secret_id, other->secret_id) == 0 && strcasecmp(grant->header, other->header) == 0 &&
           strcmp(grant->format, other->format) == 0 && strcmp(grant->env, other->env) == 0 &&
           strcmp(grant->form_field, other->form_field) == 0;
}
