/* --wrap intercepts the executable's own calls, which in a static executable are all calls. It
 * replaces no symbol of the program, so it is also how threads are counted without --threads. */
#include "starter.h"

create_posix __real_pthread_create;

static int start_posix(pthread_t *thread, const pthread_attr_t *attributes, thread_routine *routine,
                       void *argument) {
    return shmprof_start_thread(&(struct shmprof_start){__real_pthread_create, NULL, thread,
                                                        attributes, routine, argument});
}

REPLACEABLE create_posix __wrap_pthread_create __attribute__((alias("start_posix")));

SHMPROF_STARTER_POINTS_TO(start_posix);
SHMPROF_STARTER_POINTS_TO(__wrap_pthread_create);
