/* shmprof: live coverage and PGO counters in shared memory.
 *
 * This header is safe to vendor. In a program that is not linked with libshmprof, every call
 * returns -ENOSYS and shmprof_region_size returns 0. Otherwise calls return 0 or -errno. They leave
 * errno alone, never call malloc, and may be made from any thread. A signal handler may make them
 * too, unless another thread can be in fork.
 *
 * To attach is to move the process's counters into a region, which is shared memory that a daemon
 * hands out or that the program supplies. A module is the executable or a shared library.
 *
 *   ENOTCONN              No attach has been tried, or the process has detached.
 *   ENOENT, ECONNREFUSED  There is no socket, or a stale one.
 *   ETIMEDOUT             The daemon did not answer within SHMPROF_TIMEOUT.
 *   EPROTO                The program at the socket is not a shmprof daemon.
 *   EACCES                The socket's mode or the daemon's config keeps this user out.
 *   ENODATA               No loaded module has counters, and no named counter is open.
 *   ENOEXEC               A module's counters are not padded to whole pages, it has no profile
 *                         runtime, or it is built for correlation without a build id.
 *   ENOTSUP               Continuous mode (%c) is on, or a kind of counter is unknown.
 *   EPROTONOSUPPORT       The raw profile version or the GCC is unknown, one binary has two
 *                         releases of GCC, or the daemon is too old.
 *   EINVAL, ENAMETOOLONG  A name, the labels, a path or a mapping is not valid.
 *   ENOSPC                A supplied region is too small, or a disk is full.
 *   EBUSY                 A supplied region is in use.
 *   EFBIG, E2BIG, EMFILE, ENOMEM, EDQUOT
 *                         A limit of the daemon or of the process has been reached.
 *
 * The library makes its system calls directly, so a program may hook libc. From libc it takes
 * dl_iterate_phdr, getauxval, environ, atexit and pthread_atfork; glibc's __libc_single_threaded
 * and __libc_stack_end where they exist; and, only for a late attach, sigaction and a few thread
 * functions. It blocks the calling thread's signals while it moves counters, and during fork.
 */
#ifndef SHMPROF_H
#define SHMPROF_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef SHMPROF_BUILDING_LIBRARY
#define SHMPROF_API __attribute__((visibility("default")))
#else
#define SHMPROF_API __attribute__((weak, visibility("default")))
#endif

/* Sets the name and the labels ("k=v,k=v") that counts are kept under. NULL leaves one as it is.
 * Counts that a daemon already holds stay under the old description. */
SHMPROF_API int shmprof_describe(const char *name, const char *labels);

/* Each of these moves the counters of every loaded module into a region, with all that was counted
 * so far and that no earlier region holds. If one module cannot attach, none does, and after a
 * failure the counters are where they were. The caller keeps its descriptor or mapping, and may
 * release it afterwards. */
SHMPROF_API int shmprof_attach(const char *socket_path); /* NULL: the default socket */
SHMPROF_API int shmprof_attach_fd(int connection);       /* from shmprof_connect */
SHMPROF_API int shmprof_attach_region(int region);       /* any mappable descriptor; no daemon */
SHMPROF_API int shmprof_attach_memory(void *shared, size_t size); /* page-aligned, MAP_SHARED */

/* Leaves the region. Later counts go to the next region, or to the stock profile at exit. */
SHMPROF_API int shmprof_detach(void);

/* 0 when attached, else why the last attach failed, or -ENOTCONN if there was none. */
SHMPROF_API int shmprof_status(void);

/* Returns a connection that can attach and do nothing else. It stays open across exec. */
SHMPROF_API int shmprof_connect(const char *socket_path);

/* The bytes that a supplied region needs for the loaded modules and their value tables. */
SHMPROF_API size_t shmprof_region_size(void);

/* Named counters, exact across threads and forks, and usable before the attach. Opening the same
 * one again gives the same handle, which needs no closing and lasts until the process ends. Keep
 * it: opening takes a lock and makes system calls, whereas adding does neither.
 *
 * A name has up to 255 ASCII letters, digits and underscores, and does not start with a digit.
 * Labels are "k=v,k=v" or NULL; in a value, write \, and \\ for a comma and a backslash. A key is
 * like a name, but does not start with __, and a histogram cannot have the key le.
 *
 * Opening fails with -EINVAL for a bad name or labels, -E2BIG past 10,000 metrics, or -ENOMEM. The
 * handle is then NULL, and adding to that returns -EINVAL. Adding returns -ERANGE if the total
 * would pass 2^55.
 *
 * In a program without instrumentation, open a counter before you attach, since a process with
 * nothing to count is refused. With SHMPROF_SOCKET set, opening the first one attaches it. */
struct shmprof_counter;
SHMPROF_API int shmprof_counter_open(struct shmprof_counter **counter, const char *name,
                                     const char *labels);
SHMPROF_API int shmprof_counter_add(struct shmprof_counter *counter, uint64_t amount);

/* `bounds` are the buckets' inclusive upper ends: up to 256, finite and in rising order. NULL gives
 * 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5 and 10. The errors are those of a counter. A
 * value that the sum cannot take gives -ERANGE, and is still counted in its bucket. */
struct shmprof_histogram;
SHMPROF_API int shmprof_histogram_open(struct shmprof_histogram **histogram, const char *name,
                                       const char *labels, const double *bounds, size_t count);
SHMPROF_API int shmprof_histogram_observe(struct shmprof_histogram *histogram, double value);

#ifndef SHMPROF_BUILDING_LIBRARY
/* The symbols above are weak, so each call goes through a check that the library is there. */
#define SHMPROF_OPTIONAL(type, name, parameters, arguments, absent)                                \
    static __inline__                                                                              \
        __attribute__((unused, no_profile_instrument_function)) type name##_if_linked parameters { \
        return name ? name arguments : absent;                                                     \
    }
/* clang-format off */
SHMPROF_OPTIONAL(int, shmprof_describe, (const char *n, const char *l), (n, l), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_attach, (const char *path), (path), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_attach_fd, (int fd), (fd), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_attach_region, (int fd), (fd), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_attach_memory, (void *at, size_t size), (at, size), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_detach, (void), (), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_status, (void), (), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_connect, (const char *path), (path), -ENOSYS)
SHMPROF_OPTIONAL(size_t, shmprof_region_size, (void), (), 0)
SHMPROF_OPTIONAL(int, shmprof_counter_open,
                 (struct shmprof_counter **c, const char *n, const char *l), (c, n, l),
                 (*c = NULL, -ENOSYS))
SHMPROF_OPTIONAL(int, shmprof_counter_add, (struct shmprof_counter *c, uint64_t n), (c, n), -ENOSYS)
SHMPROF_OPTIONAL(int, shmprof_histogram_open,
                 (struct shmprof_histogram **h, const char *n, const char *l, const double *b,
                  size_t count), (h, n, l, b, count), (*h = NULL, -ENOSYS))
SHMPROF_OPTIONAL(int, shmprof_histogram_observe, (struct shmprof_histogram *h, double v), (h, v),
                 -ENOSYS)
/* clang-format on */
#undef SHMPROF_OPTIONAL
#define shmprof_describe shmprof_describe_if_linked
#define shmprof_attach shmprof_attach_if_linked
#define shmprof_attach_fd shmprof_attach_fd_if_linked
#define shmprof_attach_region shmprof_attach_region_if_linked
#define shmprof_attach_memory shmprof_attach_memory_if_linked
#define shmprof_detach shmprof_detach_if_linked
#define shmprof_status shmprof_status_if_linked
#define shmprof_connect shmprof_connect_if_linked
#define shmprof_region_size shmprof_region_size_if_linked
#define shmprof_counter_open shmprof_counter_open_if_linked
#define shmprof_counter_add shmprof_counter_add_if_linked
#define shmprof_histogram_open shmprof_histogram_open_if_linked
#define shmprof_histogram_observe shmprof_histogram_observe_if_linked
#endif

#ifdef __cplusplus
}
#endif

#endif
