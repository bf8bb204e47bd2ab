/* Tables of numbers as lines of text. */
#include <string.h>

#include "kernels.h"

/* Writes each row after the prefix, with commas between its numbers, and a negative one as "-".
 * `text` has room for the prefix and for 20 bytes a number. Returns how many bytes it has used. */
size_t format_rows(char *text, const char *prefix, size_t prefix_size, const int64_t *numbers,
                   size_t rows, size_t width) {
    char *at = text;
    while (rows--) {
        at = (char *)memcpy(at, prefix, prefix_size) + prefix_size;
        for (size_t column = 1; column <= width; column++) {
            char digits[20], *first = digits + sizeof digits;
            int64_t number = *numbers++;
            do
                *--first = number < 0 ? '-' : (char)('0' + number % 10);
            while ((number /= 10) > 0);
            while (first < digits + sizeof digits)
                *at++ = *first++;
            *at++ = column < width ? ',' : '\n';
        }
    }
    return (size_t)(at - text);
}
