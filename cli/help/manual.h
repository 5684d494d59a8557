/* The manual page berth(1), made from the command table, in the language of man(7). */
#pragma once

#include <time.h>

void manual_print(time_t date);
