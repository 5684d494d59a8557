/* Apart from log.c, since the guest's daemon links that and has no JSON library. */
#include "lib/cleanup.h"
#include "lib/log.h"

#include <jansson.h>

void log_print_json(const struct log_entry *entry)
{
    json_auto_t *object =
        json_pack("{ss ss ss ss* ss}", "time", entry->time, "level", entry->level, "service", entry->program,
                  "request_id", *entry->request_id ? entry->request_id : NULL, "message", entry->message);
    CLEANUP(freep) char *line = json_dumps(object, JSON_COMPACT);
    if (line)
        (void)fprintf(stderr, "%s\n", line);
    else
        log_print_text(entry);
}
