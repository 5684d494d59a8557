/* What the files that run a build share. */
#pragma once

#include "lib/buffer.h"
#include "lib/digest.h"
#include "services/api/core/output.h"
#include "services/api/core/template/build.h"

#define BUILD_TIME_MAX_MS ((uint64_t)2 * 60 * 60 * 1000)

/* The disk that the next step starts from: a layer's snapshot, or before there is one a template of the hosts. */
struct footing {
    char host_template[NAME_SIZE];
    char identity[80]; /* The snapshot's ID, or that template's digest. */
};

struct run {
    struct template_ref template;
    Bus__BuildClaim *claim;
    const Bus__Recipe *recipe;
    char *username, *password;
    struct reporter *reporter;

    struct host_template base;
    Bus__Resources size;
    uint64_t image_bytes;
    struct footing footing;
    Bus__Settings *settings;
    Bus__Settings *arguments; /* Only its variables count. */
    bool skips_cache;

    bool has_bench;
    struct guest_ref bench; /* The sandbox in which steps run. Its disk is the footing's. */
};

/* reporter.c: a thread that passes the log to the depot, and so keeps the lease. */

int reporter_start(const struct template_ref *template, const Bus__Build *build, struct reporter **out,
                   struct error *err);

/* Sends what is left with the outcome, and frees the reporter. */
void reporter_finish(struct reporter *reporter, Bus__Build__Outcome *outcome);

/* A socket whose peer hangs up once the build is to stop. Then reporter_check() says why. */
int reporter_stop_fd(const struct reporter *reporter);
int reporter_check(struct reporter *reporter, struct error *err);

/* The label of the entries from now on. It must last. */
void reporter_set_label(struct reporter *reporter, const char *label);
void reporter_set_sandbox(struct reporter *reporter, struct sandbox_id id);
void reporter_say(struct reporter *reporter, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A line of a command's output, which is safe to show. These are dropped once the log is long. */
void reporter_quote(struct reporter *reporter, const char *line);

/* bench.c: the build's sandbox, and the layers that are taken of it. */

/* `request` has the size, the policy and the variables. Any sandbox before it is deleted. */
int bench_open(struct run *run, Bus__CreateRequest request, struct error *err);

/* Opens one for steps, unless there is one. */
int bench_ensure(struct run *run, struct error *err);
void bench_close(struct run *run);

/* The ID may be empty. A failure is only logged: a build's sandbox has a lifetime. */
void bench_remove(const struct template_ref *template, const char *sandbox_id);

/* The key of the layer that `work` makes on the present footing. `more` is any further text. */
int layer_key(const struct run *run, const ProtobufCMessage *work, const char *more, struct digest *out,
              struct error *err);

/* Holds the layer with that key, or with NULL that snapshot, and makes it the footing. Returns 1, or 0 if there is
 * none. With `takes_settings` the run's become the layer's. */
int layer_adopt(struct run *run, const struct digest *key, const char *snapshot_id, bool takes_settings,
                struct error *err);

/* Takes a layer of the sandbox, which becomes the footing. `digest` is that of the template, or empty. */
int layer_take(struct run *run, const struct digest *key, Bus__Snapshot__Type type, const char *digest,
               struct error *err);

/* refusals.c: adds to the log what the gateway has refused the sandbox, if there is one. */

void bench_report_refusals(struct run *run);

/* command.c */

#define LINE_MAX_BYTES 1024

/* A command in the sandbox. Declare as `CLEANUP(command_clear) struct command command = { run };`. */
struct command {
    struct run *run;
    bool is_quiet;         /* Its output stays out of the log. */
    struct buffer *result; /* If set, it gets the standard output. */
    const char *input_key; /* The upload that is its standard input, or NULL. */

    bool has_ended;
    Guest__Exit exit;
    char last_line[4 * LINE_MAX_BYTES + 1];

    struct session_id stream;
    struct output_reader *reader;
    struct input_writer *writer;
    uint64_t input_offset;
    struct buffer partial[2]; /* Unfinished lines of stdout and stderr. */
};

int command_start(struct command *command, const Guest__Command *spec, struct error *err);

/* Reads its output until it has ended or the deadline has passed. */
int command_follow(struct command *command, struct deadline until, struct error *err);

/* Fails, with how it ended and its last line, if it has ended badly. */
int command_check(const struct command *command, struct error *err);

/* All three, and then it ends whatever the command has left running. */
int command_run(struct command *command, const Guest__Command *spec, struct error *err);
void command_clear(struct command *command);

/* Has berth-unpack do a job. `result` may be NULL. */
int command_unpack(struct run *run, const Bus__UnpackJob *job, const char *input_key, struct buffer *result,
                   struct error *err);

/* origin.c, steps.c and finish.c: the three parts of a build. */

int origin_lay(struct run *run, struct error *err);
int step_apply(struct run *run, const Bus__Step *step, struct error *err);
int finish_template(struct run *run, Bus__Build__Outcome *outcome, struct error *err);

/* Adds a command's arguments: its own, or the shell's and its line. */
int settings_add_argv(const Bus__Settings *settings, size_t count, const char **words, bool is_argv,
                      Guest__Command *command);

/* Sets the user and the directory that the steps so far call for. */
int run_place_command(const struct run *run, Guest__Command *command);

/* Takes a user as an image or a step names one. */
int settings_set_user(Bus__Settings *settings, const char *user, struct error *err);
