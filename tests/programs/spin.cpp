// Never stops. It calls one function nine times as often as the other.
#include <cstdio>
#include <unistd.h>

namespace engine {
template <typename Item> struct Queue {
    volatile Item last;
    void push(Item item) {
        last = item;
    }
    void drain() {
        usleep(100);
    }
};
} // namespace engine

int main() {
    engine::Queue<int> queue;
    puts("0");
    fflush(stdout);
    for (;;) {
        for (int item = 0; item < 9; item++)
            queue.push(item);
        queue.drain();
    }
}
