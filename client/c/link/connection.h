/* Sending and receiving on the daemon's socket, within a deadline. No call raises SIGPIPE. */
#ifndef SHMPROF_CONNECTION_H
#define SHMPROF_CONNECTION_H

#include "link/pack.h"

/* Deadlines are milliseconds on the monotonic clock. */
#define SHMPROF_NO_WAIT 0
HIDDEN uint64_t shmprof_now(void);

/* Returns a new connection, or -errno. */
HIDDEN int shmprof_connection_open(const char *path, uint64_t deadline);

/* Returns a connection of this process's own, made through one that others may share. */
HIDDEN int shmprof_connection_dial(int shared, uint64_t deadline);

/* Starts a message that has `fields` more fields. Any message can be a connection's first. */
HIDDEN void shmprof_message_start(struct shmprof_packer *message, const char *op, uint8_t fields);

/* Sends a message, and a copy of fd unless that is -1. */
HIDDEN int shmprof_connection_send(int connection, const struct shmprof_packer *message, int fd,
                                   uint64_t deadline);

/* Sends a message that has no fields. */
HIDDEN int shmprof_connection_say(int connection, const char *op, int fd, uint64_t deadline);

/* Returns the message's size, or -errno. *fd is a descriptor that came with it, or -1. */
HIDDEN long shmprof_connection_receive(int connection, void *buffer, size_t capacity, int *fd,
                                       uint64_t deadline);

#endif
