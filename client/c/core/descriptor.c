#include "core/descriptor.h"

#include <sys/stat.h>

/* High enough not to disturb programs that rely on getting the lowest free number, but inside the
 * kernel's initial table of 64, since growing that takes milliseconds in a threaded process. */
#define FIRST_KEPT_FD 56

int shmprof_duplicate(int fd) {
    long copy = sys(fcntl, fd, F_DUPFD_CLOEXEC, FIRST_KEPT_FD);
    return (int)(copy >= 0 ? copy : sys(fcntl, fd, F_DUPFD_CLOEXEC, 3));
}

void shmprof_keep(struct shmprof_kept *kept, int fd) {
    kept->fd = fd;
    if (fd < 0)
        return;
    if (fd < FIRST_KEPT_FD) {
        int copy = shmprof_duplicate(fd);
        if (copy >= 0 || fd <= 2) {
            sys_close(fd);
            kept->fd = copy < 0 ? -1 : copy;
        }
    }
    struct stat status;
    if (sys(fstat, kept->fd, &status) == 0) {
        kept->device = status.st_dev;
        kept->inode = status.st_ino;
    } else {
        sys_close(kept->fd);
        kept->fd = -1;
    }
}

int shmprof_kept_fd(struct shmprof_kept *kept) {
    struct stat status;
    if (kept->fd >= 0 && (sys(fstat, kept->fd, &status) < 0 || status.st_dev != kept->device ||
                          status.st_ino != kept->inode))
        kept->fd = -1;
    return kept->fd;
}

void shmprof_kept_close(struct shmprof_kept *kept) {
    sys_close(shmprof_kept_fd(kept));
    kept->fd = -1;
}
