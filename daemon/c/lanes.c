#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "kernels.h"

#define PAGE SHMPROF_LANE_PAGE
#define PAGE_WORDS (PAGE / sizeof(uint64_t))
#define PAGES_AT_A_TIME 8

/* Pages of the area that are no hole, from `first` up to `end`. */
struct extent {
    size_t first, end;
};

/* The first extent that ends after `page`. A file system that cannot tell has no holes. */
static struct extent find_extent(const struct lanes *lanes, size_t page) {
    int fd = (int)lanes->fd;
    off_t start = (off_t)lanes->offset, data = start + (off_t)(page * PAGE);
    off_t hole = lseek(fd, data, SEEK_HOLE);
    if (hole == data) {
        if ((data = lseek(fd, hole, SEEK_DATA)) < hole)
            return (struct extent){data < 0 && errno == ENXIO ? SIZE_MAX : page, SIZE_MAX};
        hole = lseek(fd, data, SEEK_HOLE);
    }
    size_t first = (size_t)(data - start) / PAGE;
    return (struct extent){first,
                           hole > data ? (size_t)(hole - start + PAGE - 1) / PAGE : SIZE_MAX};
}

void find_lane_pages(const struct lanes *lanes, size_t rows) {
    struct extent extent = {0, 0};
    for (size_t row = 0; row < rows; row++) {
        for (size_t lane = 0; lane < lanes->used; lane++) {
            size_t page = row * SHMPROF_ROW_PAGES + lane;
            if (extent.end <= page)
                extent = find_extent(lanes, page);
            lanes->present[row * lanes->used + lane] = page >= extent.first;
        }
    }
}

/* Returns the bits that are set in any word. Four streams keep the way to memory full. */
FOR_EACH_VECTOR_WIDTH static uint64_t add_pages(uint64_t *restrict sums, const uint64_t *pages,
                                                size_t count) {
    uint64_t bits = 0;
    for (; count >= 4; count -= 4, pages += 4 * PAGE_WORDS) {
        for (size_t i = 0; i < PAGE_WORDS; i++) {
            uint64_t a = pages[i], b = pages[i + PAGE_WORDS];
            uint64_t c = pages[i + 2 * PAGE_WORDS], d = pages[i + 3 * PAGE_WORDS];
            sums[i] += a + b + c + d;
            bits |= a | b | c | d;
        }
    }
    for (; count; count--, pages += PAGE_WORDS) {
        for (size_t i = 0; i < PAGE_WORDS; i++) {
            sums[i] += pages[i];
            bits |= pages[i];
        }
    }
    return bits;
}

/* Adds one row to `total`, and raises the peak. Returns false if the file has been cut short. */
static bool add_row(uint64_t *total, const struct lanes *lanes, size_t row, uint64_t *peak) {
    _Alignas(64) uint64_t sums[PAGE_WORDS], buffer[PAGES_AT_A_TIME * PAGE_WORDS];
    const uint8_t *present = lanes->present + row * lanes->used;
    if (lanes->counters)
        memcpy(sums, lanes->counters + row * PAGE_WORDS, PAGE);
    else
        memset(sums, 0, PAGE);
    uint64_t bits = 0;
    for (size_t lane = 0, count; lane < lanes->used; lane += larger(count, 1)) {
        for (count = 0; count < smaller(PAGES_AT_A_TIME, lanes->used - lane); count++)
            if (!present[lane + count])
                break;
        size_t page = row * SHMPROF_ROW_PAGES + lane, size = count * PAGE;
        if (count && !lanes->mapping &&
            pread((int)lanes->fd, buffer, size, (off_t)(lanes->offset + page * PAGE)) !=
                (ssize_t)size)
            return false;
        bits |=
            add_pages(sums, lanes->mapping ? lanes->mapping + page * PAGE_WORDS : buffer, count);
    }
    sum_words(total, &(const uint64_t *){sums}, 1, 0, PAGE_WORDS, peak);
    /* Words that no count could reach might wrap round to a sum that looks right. */
    *peak = larger(*peak, bits >> SHMPROF_TAG_SHIFT ? bits : 0);
    return true;
}

int64_t sum_lanes(uint64_t *total, const struct lanes *sources, size_t count, size_t first_row,
                  size_t end_row, uint64_t *peaks) {
    for (size_t row = first_row; row < end_row; row++)
        for (size_t at = 0; at < count; at++)
            if (!add_row(total + row * PAGE_WORDS, &sources[at], row, &peaks[at]))
                return false;
    return true;
}
