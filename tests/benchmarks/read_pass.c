/* The floor for a snapshot: one thread reads COUNT shared arrays of WORDS words once. It does that
 * for each line of its input, and prints the microseconds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static long microseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

int main(int argc, char **argv) {
    size_t words = (size_t)atol(argv[1]) * (size_t)atol(argv[2]);
    uint64_t *memory = mmap(NULL, 8 * words, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    memset(memory, 1, 8 * words);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        long started = microseconds();
        uint64_t sum = 0;
        for (size_t i = 0; i < words; i++)
            sum += memory[i];
        __asm__ volatile("" : : "r"(sum) : "memory");
        dprintf(1, "%ld\n", microseconds() - started);
    }
    return 0;
}
