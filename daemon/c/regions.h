/* LLVM's coverage mapping, with counts. shmprof/languages/llvm/kernels.py has the same structures.
 *
 * A function has one or more views: its own text, and each macro or included file that is expanded
 * in it. A view has ranges of text, each with a counter or with a sum or difference of counters. */
#ifndef SHMPROF_REGIONS_H
#define SHMPROF_REGIONS_H

#include "numbers.h"

enum kind { CODE, EXPANSION, SKIPPED, GAP, BRANCH, DECISION, CONDITION };

/* A position is a line in the upper half of a word, and a column in the lower. `detail` is the view
 * that an expansion stands for, or how many conditions a decision has. A decision's `count` is its
 * place in the function's bitmap. */
struct range {
    uint64_t start, end;
    int64_t count;
    uint32_t function, file, view, detail;
    uint64_t kind;
};

/* `file` and `anchor` say where it is listed: at the outermost macro that it comes from, or else at
 * its own `start`. Each pair has the true arm first. An arm is folded if the compiler knows that it
 * cannot be taken. The conditions of a decision have an `id` from 1 on, and name the `next` one. */
struct branch {
    uint64_t anchor, start, end;
    int64_t counts[2];
    uint32_t function, file, view;
    uint16_t id, next[2];
    uint8_t is_folded[2];
};

#endif
