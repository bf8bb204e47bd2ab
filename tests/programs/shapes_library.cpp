#include "shapes.hpp"

long sum_of_squares(long count) {
    long total = 0;
    for (long i = 0; i < count; i++)
        total += squared(clamped(i, 25L));
    return total;
}
