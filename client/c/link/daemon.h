/* The client's side of the attach protocol. */
#ifndef SHMPROF_DAEMON_H
#define SHMPROF_DAEMON_H

#include "core/state.h"

/* Connects to the socket at path, or to the default one if that is NULL, and writes the path that
 * answered to `found`. Returns the connection, or logs why not and returns -errno. */
HIDDEN int shmprof_daemon_connect(struct shmprof_process *process, const char *path,
                                  char found[SHMPROF_SOCKET_PATH_SIZE], uint64_t deadline);

/* Asks for a region that holds the loaded modules, and sends the manifests that the daemon lacks.
 * Returns the region's descriptor, or logs why not and returns -errno. Takes the lock itself, but
 * never holds it while waiting. */
HIDDEN int shmprof_daemon_request(struct shmprof_process *process, int connection,
                                  uint64_t deadline);

/* Hands over a forked child's region, or a pool, without waiting. The caller holds the lock. */
HIDDEN int shmprof_daemon_announce(struct shmprof_process *process,
                                   const struct shmprof_region *region);

#endif
