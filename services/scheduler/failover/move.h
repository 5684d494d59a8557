/* The steps of a move. Each reads the owner, does one thing that is safe to repeat, and swaps the owner. */
#pragma once

#include "services/scheduler/failover/destination.h"
#include "services/scheduler/failover/failover.h"
#include "services/scheduler/failover/owners.h"

/* Declare as `CLEANUP(survey_clear) struct survey survey = { 0 };`. */
int survey_take(struct failover *failover, struct survey *out, struct error *err);
void survey_clear(struct survey *survey);

/* The move that would take the sandbox off its host. It points into the title. */
Bus__Move move_away(const struct title *title);

/* Reads the sandbox's record, and chooses for it. */
int move_choose(struct survey *survey, const struct title *title, const Bus__Move *move, struct destination *out,
                struct error *err);

/* Records the intent, if there is a host to go to. -EEXIST as title_swap(). */
int move_begin(struct failover *failover, const struct title *title, const Bus__MoveRequest *request,
               struct error *err);

/* Takes the sandbox's move as far as it will go, and begins a recovery if its host is lost. As `run` of a chore. */
void move_drive(void *failover, const char *sandbox_id);
