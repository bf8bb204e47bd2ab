/* An allocator that makes an indirect call under its own lock, from before any constructor on.
 * Once it is told to, it dies at any system call that could get it memory. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "seccomp.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(16) char heap[1 << 24];
static size_t used;
static long small_ones, large_ones;

static void *take(size_t size) {
    used += (size + 15) / 16 * 16;
    return heap + used - (size + 15) / 16 * 16;
}

__attribute__((noinline)) void *take_small(size_t size) {
    small_ones++;
    return take(size);
}

__attribute__((noinline)) void *take_large(size_t size) {
    large_ones++;
    return take(size);
}

static void *(*volatile const policies[])(size_t) = {take_small, take_large};

__attribute__((noinline)) void *allocate(size_t size) {
    pthread_mutex_lock(&lock);
    void *block = policies[size > 64](size);
    pthread_mutex_unlock(&lock);
    return block;
}

void *malloc(size_t size) {
    return allocate(size);
}

void *calloc(size_t count, size_t size) {
    return allocate(count * size);
}

void *realloc(void *old, size_t size) {
    void *block = allocate(size);
    return old ? memmove(block, old, size) : block;
}

void free(void *block) {
    (void)block;
}

static void before_constructors(void) {
    allocate(1);
}
static void (*const early)(void)
    __attribute__((section(".preinit_array"), used)) = before_constructors;

int main(int argc, char **argv) {
    if (argc > 1 && filter_calls(argv[1], SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW))
        return 1;
    for (int i = 0; i < 1000; i++)
        allocate(i % 10 ? 16 : 100);
    char text[64];
    if (write(1, text, snprintf(text, sizeof text, "%ld %ld\n", small_ones, large_ones)) < 0)
        return 1;
    raise(SIGKILL);
}
