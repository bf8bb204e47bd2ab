/* libc's thrd_create does not go through pthread_create. It is wrapped and not exported, because
 * several libraries have a function of that name that ours must not take the place of. */
#include "starter.h"

create_c11 __real_thrd_create;

REPLACEABLE int __wrap_thrd_create(pthread_t *thread, thread_routine *routine, void *argument) {
    return shmprof_start_thread(
        &(struct shmprof_start){NULL, __real_thrd_create, thread, NULL, routine, argument});
}
