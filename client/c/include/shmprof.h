/* shmprof: live coverage and PGO counters in shared memory.
 *
 * This header is safe to vendor. In a program that is not linked with libshmprof, every call
 * returns -ENOSYS and shmprof_region_size returns 0. Otherwise calls return 0 or -errno. They leave
 * errno alone, never call malloc, and may be made from any thread. A signal handler may make them
 * too, unless another thread can be in fork.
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
 * so far and that no earlier region holds. After a failure the counters are where they were. The
 * caller keeps its descriptor or mapping, and may release it afterwards. */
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

/* The bytes that a supplied region needs for the modules that are loaded now. */
SHMPROF_API size_t shmprof_region_size(void);

/* Named counters, exact across threads and forks, and usable before the attach. Opening the same
 * one again gives the same handle, which needs no closing. After a failure the handle is NULL, and
 * adding to that does nothing. Labels are "k=v,k=v" or NULL; in a value, write \, and \\ for a
 * comma and a backslash. Adding takes no lock and makes no system call. */
struct shmprof_counter;
SHMPROF_API int shmprof_counter_open(struct shmprof_counter **counter, const char *name,
                                     const char *labels);
SHMPROF_API int shmprof_counter_add(struct shmprof_counter *counter, uint64_t amount);

/* `bounds` are the buckets' inclusive upper ends, in rising order. NULL: 0.005 to 10. */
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
