#include "link/connection.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "core/text.h"
#include "shmprof_protocol.h"

/* Descriptors in flight are limited for each user, and past the limit that user's other programs
 * cannot send any. This lets about 170 wait for a stopped daemon, and holds the largest message. */
#define SEND_BUFFER 65536

#define MAX_RECEIVED_FDS 2

union control {
    struct cmsghdr head;
    char bytes[CMSG_SPACE(MAX_RECEIVED_FDS * sizeof(int))];
};

uint64_t shmprof_now(void) {
    struct timespec now = {0, 0};
    sys(clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static long time_left(uint64_t deadline) {
    uint64_t now = deadline == SHMPROF_NO_WAIT ? 0 : shmprof_now();
    return now < deadline ? (long)(deadline - now) : 0;
}

static int wait_for(int connection, short event, uint64_t deadline) {
    long left = time_left(deadline);
    if (!left)
        return -ETIMEDOUT;
    struct pollfd watched = {connection, event, 0};
    long result = sys(ppoll, &watched, 1, MILLISECONDS(left));
    return result < 0 && result != -EINTR ? (int)result : 0;
}

static void limit_send_buffer(int connection) {
    int size = SEND_BUFFER;
    sys(setsockopt, connection, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

int shmprof_connection_open(const char *path, uint64_t deadline) {
    struct sockaddr_un address;
    address.sun_family = AF_UNIX;
    address.sun_path[0] = '\0';
    if (!shmprof_append(address.sun_path, sizeof address.sun_path, path))
        return -ENAMETOOLONG;
    size_t size = offsetof(struct sockaddr_un, sun_path) + shmprof_length(path) + 1;
    int flags = SOCK_CLOEXEC | (deadline == SHMPROF_NO_WAIT ? SOCK_NONBLOCK : 0);
    long fd = sys(socket, AF_UNIX, SOCK_SEQPACKET | flags, 0), result;
    if (fd < 0)
        return (int)fd;
    limit_send_buffer((int)fd);
    do {
        /* A full backlog cannot be polled for, but connect heeds the send timeout. */
        long left = time_left(deadline) + 1;
        struct timeval timeout = {left / 1000, left % 1000 * 1000};
        sys(setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
        result = sys(connect, fd, &address, size);
    } while (result == -EINTR && time_left(deadline));
    if (result == 0)
        return (int)fd;
    sys_close((int)fd);
    return result == -EAGAIN || result == -EINTR ? -ETIMEDOUT : (int)result;
}

int shmprof_connection_dial(int shared, uint64_t deadline) {
    int type = 0, ends[2];
    socklen_t size = sizeof type;
    long result = sys(getsockopt, shared, SOL_SOCKET, SO_TYPE, &type, &size);
    if (result == 0 && type != SOCK_SEQPACKET)
        result = -EPROTOTYPE;
    if (result == 0)
        result = sys(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
    if (result < 0)
        return (int)result;
    limit_send_buffer(ends[0]);
    /* Set this before the first message, so that the daemon learns the pid of every sender. */
    sys(setsockopt, ends[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    result = shmprof_connection_say(shared, "dial", ends[1], deadline);
    sys_close(ends[1]);
    if (result == 0)
        return ends[0];
    sys_close(ends[0]);
    return (int)result;
}

void shmprof_message_start(struct shmprof_packer *message, const char *op, uint8_t fields) {
    shmprof_pack_map(message, (uint8_t)(3 + fields));
    shmprof_pack_word(message, "op");
    shmprof_pack_word(message, op);
    shmprof_pack_word(message, "version");
    shmprof_pack_number(message, SHMPROF_PROTOCOL_VERSION);
    shmprof_pack_word(message, "role");
    shmprof_pack_word(message, "attach");
}

int shmprof_connection_send(int connection, const struct shmprof_packer *message, int fd,
                            uint64_t deadline) {
    if (message->size > message->capacity)
        return -EMSGSIZE;
    struct iovec data = {message->buffer, message->size};
    union control control = {.head = {.cmsg_len = CMSG_LEN(sizeof fd),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS}};
    copy_bytes(CMSG_DATA(&control.head), &fd, sizeof fd);
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = fd < 0 ? NULL : &control,
                            .msg_controllen = fd < 0 ? 0 : CMSG_SPACE(sizeof fd)};
    long result;
    while ((result = sys(sendmsg, connection, &header, MSG_DONTWAIT | MSG_NOSIGNAL)) == -EAGAIN)
        if ((result = wait_for(connection, POLLOUT, deadline)) < 0)
            break;
    return result < 0 ? (int)result : 0;
}

int shmprof_connection_say(int connection, const char *op, int fd, uint64_t deadline) {
    uint8_t buffer[64];
    struct shmprof_packer message = {buffer, sizeof buffer, 0, NULL};
    shmprof_message_start(&message, op, 0);
    return shmprof_connection_send(connection, &message, fd, deadline);
}

long shmprof_connection_receive(int connection, void *buffer, size_t capacity, int *fd,
                                uint64_t deadline) {
    struct iovec data = {buffer, capacity};
    union control control = {.head = {.cmsg_len = 0}};
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    long size;
    *fd = -1;
    /* If the peer closed without reading our request, one reset precedes its last message. */
    while ((size = sys(recvmsg, connection, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)) == -EAGAIN ||
           size == -ECONNRESET)
        if ((size = wait_for(connection, POLLIN, deadline)) < 0)
            break;
    if (size < 0)
        return size;

    int fds[MAX_RECEIVED_FDS] = {-1, -1};
    if (header.msg_controllen && control.head.cmsg_type == SCM_RIGHTS)
        copy_bytes(fds, CMSG_DATA(&control.head),
                   smaller(sizeof fds, control.head.cmsg_len - CMSG_LEN(0)));
    sys_close(fds[1]);
    if (size && !(header.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
        *fd = fds[0];
        return size;
    }
    sys_close(fds[0]);
    /* The kernel drops a descriptor that the process has no room for. */
    return !size ? -ECONNRESET : header.msg_flags & MSG_CTRUNC && fds[0] < 0 ? -EMFILE : -EPROTO;
}
