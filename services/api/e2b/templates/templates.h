/* E2B's routes for templates. A template's ID is its name. */
#pragma once

#include "services/api/core/template/template.h"
#include "services/api/e2b/request.h"

#define E2B_DEFAULT_TAG "default"

/* NAME or NAME:TAG. `tag` may be NULL; it gets a pointer into the text, or "" if there is none. */
int e2b_template_ref(const struct e2b_request *request, const char *text, struct template_ref *out, const char **tag,
                     struct error *err);

const char *e2b_build_status_name(const Bus__Build *build);
json_t *e2b_texts_to_json(size_t count, const char *const *texts);

e2b_handler e2b_build_open, e2b_build_start, e2b_build_status;
e2b_handler e2b_upload_link, e2b_upload_receive;
e2b_handler e2b_template_list, e2b_template_list_all, e2b_template_get, e2b_build_list;
e2b_handler e2b_template_alias, e2b_template_publish, e2b_template_delete;
e2b_handler e2b_tags_assign, e2b_tags_remove, e2b_tags_list;
