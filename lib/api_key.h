/* The text of an API key. It has E2B's form, so that one key serves both dialects. */
#pragma once

#define API_KEY_PREFIX "e2b_"
#define API_KEY_DIGITS 40

struct api_key {
    char text[sizeof(API_KEY_PREFIX) + API_KEY_DIGITS];
};

struct api_key api_key_new(void);
void api_key_clear(struct api_key *key);
