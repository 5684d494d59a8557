#include "cli/help/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define WORD_MAX 64
#define SHORT_WORD_MAX 5
#define START_MIN 3
#define DISTANCE_OF_A_START 2

static bool is_same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The optimal string alignment distance. */
static size_t slips_between(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char slips[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t least = i + j;
            if (i > 0 && j > 0)
                least = MIN(MIN(slips[i - 1][j], slips[i][j - 1]) + 1U,
                            slips[i - 1][j - 1] + (is_same(a[i - 1], b[j - 1]) ? 0U : 1U));
            if (i > 1 && j > 1 && is_same(a[i - 1], b[j - 2]) && is_same(a[i - 2], b[j - 1]))
                least = MIN(least, slips[i - 2][j - 2] + 1U);
            slips[i][j] = (unsigned char)least;
        }
    }
    return slips[a_length][b_length];
}

void spelling_offer(struct spelling *spelling, const char *candidate, size_t length)
{
    const char *typed = spelling->typed;
    size_t typed_length = strlen(typed);
    if (typed_length > WORD_MAX || length > WORD_MAX)
        return;

    size_t distance = slips_between(typed, typed_length, candidate, length);
    /* Any letter is one slip from any other. */
    bool is_near = distance <= (typed_length > SHORT_WORD_MAX ? 2 : 1) && distance < MIN(typed_length, length);
    if (distance == 0 && memcmp(typed, candidate, length) != 0)
        distance = 1;
    if (!is_near && typed_length >= START_MIN && typed_length < length && memcmp(typed, candidate, typed_length) == 0) {
        is_near = true;
        distance = DISTANCE_OF_A_START;
    }
    if (is_near && (!spelling->best || distance < spelling->best_distance))
        *spelling = (struct spelling){ typed, candidate, length, distance };
}
