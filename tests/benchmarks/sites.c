/* Does nothing but run one value site, which is the worst case for a value profiler.
 *   calls N    calls N of its own functions in turn
 *   library 1  calls a function of a shared library
 *   sizes N    copies N sizes in turn */
#include <stdlib.h>
#include <string.h>

#define ROUNDS 20000000
#define FOUR(F, n) F(n##0) F(n##1) F(n##2) F(n##3)
#define SIXTEEN(F, n) FOUR(F, n##0) FOUR(F, n##1) FOUR(F, n##2) FOUR(F, n##3)
#define ALL(F) SIXTEEN(F, 0) SIXTEEN(F, 1) SIXTEEN(F, 2) SIXTEEN(F, 3)
#define DEFINE(n)                                                                                  \
    void target##n(void) {                                                                         \
    }
#define NAME(n) target##n,

#ifdef LIBRARY
DEFINE(_in_library)
#else
void target_in_library(void);
ALL(DEFINE)
void (*volatile targets[])(void) = {ALL(NAME)};
char from[64], to[64];

/* N is a power of two, up to 64. */
int main(int argc, char **argv) {
    long mask = atol(argv[2]) - 1;
    if (!strcmp(argv[1], "library"))
        targets[0] = target_in_library;
    if (!strcmp(argv[1], "sizes"))
        for (long i = 0; i < ROUNDS; i++)
            memcpy(to, from, 1 + (i & mask));
    else
        for (long i = 0; i < ROUNDS; i++)
            targets[i & mask]();
    return 0;
}
#endif
