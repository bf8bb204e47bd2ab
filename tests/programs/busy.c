/* Never stops, and spends its time in branches with no call, where a reading breaks the flow. */
#include <stdio.h>

static volatile unsigned sink;

__attribute__((noinline)) unsigned mostly(unsigned state) {
    for (int round = 0; round < 50; round++) {
        state = state * 1103515245 + 12345;
        if (state & 0x10000) {
            __asm__ volatile("");
            sink = 1;
        } else if (state & 0x20000) {
            sink = 2;
        }
        if (sink > 2) {
            sink = 3; /* never */
        }
        /* One arc of these is never taken, and has no counter of its own. */
        if (sink < 5 && sink < 4) {
            sink = 0;
        } else if (sink < 6) {
            sink = 7;
        }
        switch (sink) {
        case 0:
            sink = 1;
            break;
        case 8:
            return 0;
        }
    }
    return state;
}

__attribute__((noinline)) unsigned seldom(unsigned state) {
    return state + 1;
}

int main(void) {
    unsigned (*volatile steps[])(unsigned) = {mostly, seldom};
    for (unsigned state = 1, step = 0;; step++) {
        state = steps[step % 20 == 0](state);
        if (step == 10000) {
            puts("0");
            fflush(stdout);
        }
    }
}
