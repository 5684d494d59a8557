/* Fault points. They are linked only into the programs under build/crash: see mk/crash.mk. */
#pragma once

/* Tells the test at BERTH_CRASH_ADDRESS and _PORT where this thread is, in one line, and waits until it hangs up. */
__attribute__((format(printf, 1, 2))) void point_reach(const char *format, ...);
