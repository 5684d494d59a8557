/* Hands each call to its handler. */
#pragma once

#include "lib/frame.h"

void dispatch_frame(const struct frame *frame);
