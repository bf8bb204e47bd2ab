/* The floor for an attach. As in worker.c, N children one after the other each connect, ask, and
 * receive a descriptor, and print how many microseconds that took. With none, it does so itself.
 * With AT_STARTUP it is part of another program, which asks $SERVER as it starts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int round_trip(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    char byte = 0, control[CMSG_SPACE(sizeof(int))];
    struct msghdr reply = {.msg_iov = &(struct iovec){&byte, 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    return !connect(connection, (struct sockaddr *)&address, sizeof address) &&
           write(connection, &byte, 1) == 1 && recvmsg(connection, &reply, 0) == 1 &&
           reply.msg_controllen;
}

#ifdef AT_STARTUP
__attribute__((constructor)) static void ask(void) {
    if (!round_trip(getenv("SERVER")))
        abort();
}
#else
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void ask(const char *path) {
    double started = now();
    if (round_trip(path))
        dprintf(1, "%f\n", now() - started);
    _exit(0);
}

int main(int argc, char **argv) {
    if (!atoi(argv[2]))
        ask(argv[3]);
    for (int left = atoi(argv[2]); left > 0; left--)
        fork() ? (void)wait(NULL) : ask(argv[3]);
    return 0;
}
#endif
