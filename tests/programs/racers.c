/* Four threads make a million calls each to one function. */
#include <pthread.h>

static volatile long sink;

__attribute__((noinline)) void contended(int step) {
    if (step % 3)
        sink = 1;
    else if (step % 5)
        sink = 2;
}

static void *race(void *unused) {
    for (int step = 0; step < 1000000; step++)
        contended(step);
    return unused;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], 0, race, 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], 0);
    return 0;
}
