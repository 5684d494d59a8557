/* Every verb. command.c puts them in order. */
#pragma once

#include "cli/command.h"

extern const struct command command_up, command_down, command_env, command_status, command_doctor;
