/* Runs every function, then does what the benchmark asks for. Times are in microseconds.
 *   hold SEED          stays until its input ends
 *   fork N exit|_exit  prints the mean time of fork, exit and wait
 *   crowd N            keeps N children until its input ends
 *   attach N SOCKET    N children attach one after the other, and each prints how long that took.
 *                      With none, the process does so itself. */
#include <shmprof.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void run_all(int value);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void hold(void) {
    char byte;
    while (read(0, &byte, 1) > 0)
        continue;
}

static void time_attach(const char *socket) {
    double started = now();
    if (shmprof_attach(socket) == 0)
        dprintf(1, "%f\n", now() - started);
    _exit(0);
}

int main(int argc, char **argv) {
    int count = atoi(argv[2]);
    for (int value = 0; value < 10; value++)
        run_all(count + value);
    if (!count && !strcmp(argv[1], "attach"))
        time_attach(argv[3]);
    double started = now();
    for (int i = 0; strcmp(argv[1], "hold") && i < count; i++) {
        if (fork() == 0) {
            if (!strcmp(argv[1], "attach"))
                time_attach(argv[3]);
            if (!strcmp(argv[1], "crowd"))
                run_all(i), hold();
            (argc > 3 && !strcmp(argv[3], "exit") ? exit : _exit)(0);
        }
        if (strcmp(argv[1], "crowd"))
            wait(NULL);
        else
            usleep(500);
    }
    if (strcmp(argv[1], "attach"))
        dprintf(1, "%.0f\n", (now() - started) / count);
    hold();
    while (wait(NULL) > 0)
        continue;
    return 0;
}
