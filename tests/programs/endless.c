/* Does a server's work through a function pointer, prints a sum, and never exits. */
#include <stdio.h>
#include <unistd.h>

long handle_get(long request) {
    return request * 3;
}

long handle_set(long request) {
    return request / 7;
}

static long (*volatile handlers[])(long) = {handle_get, handle_set};

__attribute__((noinline)) long serve(long request) {
    return handlers[request % 10 == 0](request);
}

int main(void) {
    long total = 0;
    for (long request = 0; request < 100000; request++)
        total += serve(request);
    printf("%ld\n", total);
    fflush(stdout);
    for (;;)
        pause();
}
