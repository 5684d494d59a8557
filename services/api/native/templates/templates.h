/* The routes for templates and their builds. */
#pragma once

#include "services/api/core/template/template.h"
#include "services/api/native/request.h"

/* The tenant's template that {name} names. */
int request_template(struct request *request, struct template_ref *out, struct error *err);

/* catalog.c */
int handle_template_list(struct request *request, struct error *err);
int handle_template_get(struct request *request, struct error *err);
int handle_template_delete(struct request *request, struct error *err);
int handle_template_tag(struct request *request, struct error *err);
int handle_template_untag(struct request *request, struct error *err);

/* builds.c */
int handle_build_create(struct request *request, struct error *err);
int handle_build_list(struct request *request, struct error *err);
int handle_build_get(struct request *request, struct error *err);
int handle_build_log(struct request *request, struct error *err);

/* uploads.c */
int handle_template_upload(struct request *request, struct error *err);
int handle_template_upload_get(struct request *request, struct error *err);
