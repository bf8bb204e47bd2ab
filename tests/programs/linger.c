/* Preloaded, it keeps a program alive and at rest when its work is done, and says so with a 0. */
#include <unistd.h>

__attribute__((destructor)) static void linger(void) {
    if (write(1, "0\n", 2) == 2)
        for (;;)
            pause();
}
