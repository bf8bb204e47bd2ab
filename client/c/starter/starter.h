/* The starter intercepts an executable's thread creation. It counts the threads, and gives each a
 * lane if the link asked for that. exported.c, wrapped.c and c11.c are its entry points. */
#ifndef SHMPROF_STARTER_H
#define SHMPROF_STARTER_H

#include <pthread.h>

#include "core/sys.h"

/* Weak, because the program may define the same symbol. Visible, because GNU ld also applies --wrap
 * to a shared library's unversioned references, and refuses a hidden symbol for those. */
#define REPLACEABLE __attribute__((weak, visibility("default")))

/* C11's routines return an int, in the same register. */
typedef void *thread_routine(void *);
typedef int create_posix(pthread_t *, const pthread_attr_t *, thread_routine *, void *);
typedef int create_c11(pthread_t *, thread_routine *, void *);

/* A call of pthread_create or thrd_create. Either `posix` or `c11` is libc's function. */
struct shmprof_start {
    create_posix *posix;
    create_c11 *c11;
    pthread_t *thread;
    const pthread_attr_t *attributes;
    thread_routine *routine;
    void *argument;
};

HIDDEN int shmprof_start_thread(const struct shmprof_start *start);

/* The section shmprof_starter has the distance to each of these functions. From them, the link
 * checks that no other definition has taken the place of ours. */
#define SHMPROF_STARTER_POINTS_TO(function)                                                        \
    __asm__(".pushsection shmprof_starter,\"aR\",%progbits\n"                                      \
            ".balign 8\n"                                                                          \
            ".quad " #function " - .\n"                                                            \
            ".popsection")

#endif
