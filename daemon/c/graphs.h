/* GCC's flow graphs. shmprof/languages/gcov/kernels.py has the same structures. */
#ifndef SHMPROF_GRAPHS_H
#define SHMPROF_GRAPHS_H

#include "numbers.h"

enum { ENTRY, EXIT };
enum { ON_TREE = 1, FAKE = 2 };

/* One function. The first four say how many it has of each. */
struct graph {
    uint32_t blocks, arcs, counters, places;
    uint32_t is_artificial, file, first_line, last_line;
};

struct arc {
    uint32_t owner, source, target, flags;
};

/* A block has code on each line that it MENTIONS. In each file, it also BELONGS to one of those
 * lines, which then gets its branches. For clang's graphs, llvm-cov has other rules: a block counts
 * for each line that it PASSES, and the one on which it ENDS also gets its branches. */
enum { MENTIONS, BELONGS, PASSES, ENDS };

struct place {
    uint32_t block, file, line, relation;
};

#endif
