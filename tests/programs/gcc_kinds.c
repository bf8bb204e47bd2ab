/* Something for each of GCC's kinds of counter. It does half its work, attaches if it is told to,
 * does the rest, and may then be killed. */
#include <pthread.h>
#include <setjmp.h>
#include <shmprof.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNCOUNTED __attribute__((no_profile_instrument_function, noinline))

static _Alignas(64) char from[256], to[256];
static jmp_buf escape;

static unsigned doubled(unsigned value) {
    return 2 * value;
}

static unsigned halved(unsigned value) {
    return value / 2;
}

__attribute__((noinline)) static void leave_if(int condition) {
    if (condition)
        longjmp(escape, 1);
}

static unsigned work(unsigned step, unsigned rounds) {
    unsigned (*volatile operations[])(unsigned) = {doubled, halved};
    memcpy(to + step % 4 * 8 * rounds % 64, from, step % 7 * rounds);
    unsigned result = step % (step % 5 + rounds) + 1000 / (step % 3 + 1);
    if ((step > 10 && step % 3 == 0) || (rounds > 1 && step == 7))
        result += operations[step % 10 == 0](step);
    return result + (unsigned)to[0];
}

unsigned only_in_long_runs(unsigned value) {
    return value > 2 ? value : 0;
}

static unsigned half(unsigned first, unsigned rounds) {
    volatile unsigned total = rounds > 1 ? only_in_long_runs(rounds) : 0;
    for (volatile unsigned step = first; step < first + 50 * rounds; step++)
        if (!setjmp(escape)) {
            leave_if(step % 9 == 0);
            total += work(step, rounds);
        }
    return total;
}

UNCOUNTED static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

UNCOUNTED int main(int argc, char **argv) {
    unsigned rounds = argc > 1 ? (unsigned)atoi(argv[1]) : 1, total = half(0, rounds);
    pthread_t thread;
    if (getenv("BESIDE_THREAD"))
        pthread_create(&thread, NULL, idle, NULL);
    if (getenv("ATTACH_TO") && shmprof_attach(getenv("ATTACH_TO")))
        abort();
    printf("%u\n", total + half(1000, rounds));
    fflush(stdout);
    if (getenv("KILLED"))
        raise(SIGKILL);
    return 0;
}
