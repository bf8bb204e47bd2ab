/* With --threads, a dynamic executable exports pthread_create in place of libc's, so that the
 * threads of every library start here. */
#include <dlfcn.h>

#include "starter.h"

void *__real_dlsym(void *handle, const char *name);

static create_posix *next;

/* dlsym takes the loader's lock and clears the caller's dlerror, so it is called at startup. musl
 * has no .preinit_array, so there the first thread's creation calls it. The store pairs with the
 * loads in start_posix. */
static void find_next(void) {
    store_release(&next, (create_posix *)__real_dlsym(RTLD_NEXT, "pthread_create"));
}

static void (*const early)(void) __attribute__((section(".preinit_array"), used)) = find_next;

static int start_posix(pthread_t *thread, const pthread_attr_t *attributes, thread_routine *routine,
                       void *argument) {
    if (!load_acquire(&next))
        find_next();
    struct shmprof_start start = {load_acquire(&next), NULL, thread, attributes, routine, argument};
    return start.posix ? shmprof_start_thread(&start) : EAGAIN;
}

REPLACEABLE create_posix pthread_create __attribute__((alias("start_posix")));

/* jemalloc, for one, asks for the next pthread_create, and its threads would get past ours. */
REPLACEABLE void *__wrap_dlsym(void *handle, const char *name) {
    if (handle == RTLD_NEXT && same_bytes("pthread_create", name, sizeof "pthread_create"))
        return (void *)start_posix;
    return __real_dlsym(handle, name);
}

SHMPROF_STARTER_POINTS_TO(start_posix);
