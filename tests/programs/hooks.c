/* Replaces the allocator and libc's memory and I/O calls with instrumented versions, and prints
 * how often they were called during an attach, a fork and a detach. */
#define _GNU_SOURCE
#include <pthread.h>
#include <shmprof.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

static volatile long hooked;

void *malloc(size_t size) {
    return hooked++, __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    return hooked++, __libc_calloc(count, size);
}

void *realloc(void *old, size_t size) {
    return hooked++, __libc_realloc(old, size);
}

void free(void *old) {
    hooked++, __libc_free(old);
}

void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    return hooked++, (void *)syscall(SYS_mmap, at, size, protection, flags, fd, offset);
}

int munmap(void *at, size_t size) {
    return hooked++, syscall(SYS_munmap, at, size);
}

int close(int fd) {
    return hooked++, syscall(SYS_close, fd);
}

static void *nothing(void *unused) {
    return unused;
}

int main(int argc, char **argv) {
    long at_startup = hooked;
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);

    long before = hooked;
    int failed = argc > 1 && shmprof_attach(argv[1]), status = 1;
    if (fork() == 0)
        _exit(hooked != before);
    wait(&status);
    failed |= shmprof_status() || status || shmprof_detach();
    long during = hooked - before;
    printf("%ld %ld %d\n", at_startup, during, before > at_startup);
    return failed;
}
