/* A library with a million words among its counters, all of which it counts in. */
#include <stdlib.h>

#define WORDS (1 << 20)

__attribute__((used, retain, section("__llvm_prf_cnts"))) static unsigned long words[WORDS];

__attribute__((no_profile_instrument_function)) static void count_everywhere(void) {
    for (long i = 0; i < WORDS; i++)
        words[i]++;
    if (getenv("SCRIBBLE"))
        words[WORDS / 2] = -1;
}

void plugin_work(void) {
    count_everywhere();
}
