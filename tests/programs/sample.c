/* Deterministic, with loops, a switch, short circuits, static and weak functions, and value sites.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int collatz_steps(long start);

static int twice(int value) {
    return 2 * value;
}

static int negated(int value) {
    return -value;
}

__attribute__((weak)) int replaceable(int value) {
    return value > 3 ? 1 : 2;
}

int never_called(int value) {
    return value ? value : 7;
}

static int classify(int value) {
    switch (value % 5) {
    case 0:
        return 10;
    case 1:
    case 2:
        return value > 20 && value % 3 ? 20 : 21;
    default:
        return value < 4 || value > 90 ? 30 : 31;
    }
}

int main(int argc, char **argv) {
    int (*volatile operations[])(int) = {twice, negated};
    char from[64] = "counted", to[64];
    long total = 0;
    for (int i = 1; i <= (argc > 1 ? atoi(argv[1]) : 100); i++) {
        memcpy(to, from, i % sizeof to);
        total += classify(i) + operations[i % 10 == 0](i) + collatz_steps(i) + replaceable(i) + *to;
    }
    printf("%ld\n", total);
    return 0;
}
