__attribute__((weak)) int replaceable(int value) {
    return value > 3 ? 1 : 2;
}

static int classify(long value) {
    return value % 2 == 0;
}

int collatz_steps(long start) {
    int steps = 0;
    for (; start != 1; steps++)
        start = classify(start) ? start / 2 : 3 * start + 1;
    return steps;
}
