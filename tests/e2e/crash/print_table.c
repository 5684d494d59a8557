/* print-table LIST...: prints the lifecycle table, and the lists of steps with those symbols, as JSON. */
#include <dlfcn.h>
#include <jansson.h>
#include <stdlib.h>

#include "lib/cleanup.h"
#include "lib/names.h"
#include "services/vmm-worker/lifecycle/table.h"

static json_t *steps_to_json(const struct step *const *steps)
{
    json_t *names = json_array();
    for (; *steps; steps++)
        json_array_append_new(names, json_string((*steps)->name));
    return names;
}

static json_t *row_to_json(size_t index)
{
    static const char *const variants[] = { [VARIANT_PLAIN] = "", [VARIANT_DISK] = "disk", [VARIANT_FULL] = "full" };
    const struct transition *row = &lifecycle_table[index];
    json_t *states = json_array();
    for (Bus__Sandbox__State state = 0; row->from >> state; state++)
        if (row->from & 1U << state)
            json_array_append_new(states, json_string(state_name(state)));
    return json_pack("{so ss ss so ss? so}", "key", json_sprintf("%zu", index), "action", action_name(row->action),
                     "variant", variants[row->variant], "states", states, "to",
                     row->keeps_state ? NULL : state_name(row->to), "steps", steps_to_json(row->steps));
}

int main(int argc, char **argv)
{
    CLEANUP(json_decrefp) json_t *lists = json_array();
    for (size_t i = 0; i < lifecycle_table_size; i++)
        json_array_append_new(lists, row_to_json(i));
    for (int i = 1; i < argc; i++) {
        const struct step *const *steps = dlsym(RTLD_DEFAULT, argv[i]);
        if (!steps)
            return EXIT_FAILURE;
        json_array_append_new(lists, json_pack("{ss so}", "key", argv[i], "steps", steps_to_json(steps)));
    }
    return json_dumpf(lists, stdout, JSON_INDENT(1)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
