/* Makes a stock program do the least that an exact fork needs. The parent reads its counters, so
 * that earlier work can count once. With FLOOR=attached the child also maps a file over them. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern uint64_t __start___llvm_prf_cnts[], __stop___llvm_prf_cnts[];

static volatile uint64_t total;
static uintptr_t start, size;
static int file;

static void read_counters(void) {
    uint64_t sum = 0;
    for (const uint64_t *word = __start___llvm_prf_cnts; word < __stop___llvm_prf_cnts; word++)
        sum += *word;
    total = sum;
}

static void map_file(void) {
    if (mmap((void *)start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
        MAP_FAILED)
        abort();
}

__attribute__((constructor)) static void set_up(void) {
    uintptr_t page = (uintptr_t)getpagesize();
    start = ((uintptr_t)__start___llvm_prf_cnts + page - 1) / page * page;
    size = ((uintptr_t)__stop___llvm_prf_cnts - start) / page * page;
    file = memfd_create("floor", 0);
    if (ftruncate(file, (off_t)size))
        abort();
    pthread_atfork(read_counters, NULL, strcmp(getenv("FLOOR"), "attached") ? NULL : map_file);
}
