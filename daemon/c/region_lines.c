/* The counts of lines, from those of LLVM's ranges, as llvm-cov gives them.
 *
 * A sweep over each file's ranges cuts its text into stretches, each of which has the count of the
 * innermost range around it. A line has the highest count of the stretch that reaches into it and
 * of the ranges of code that start on it. */
#include "regions.h"
#include "sorting.h"

struct span {
    uint64_t start, end, count, kind;
};

/* A span that has started. `soonest` is the first end among it and those below it on the stack. */
struct open {
    const struct span *span;
    uint64_t soonest;
};

struct stretch {
    uint64_t count;
    bool has_count, starts_range;
};

struct line_row {
    int64_t file, line, count;
};

struct sweep {
    struct line_row *rows;
    size_t row_count, room;
    int64_t steps_left;
    struct open *stack, *closed;
    size_t depth;
    uint32_t file;
    /* The line of the latest stretch, or 0 before the file's first, and what that line has so far.
     */
    uint64_t line, count;
    bool is_reached, is_started;
    struct stretch latest;
};

static void add_row(struct sweep *sweep, uint64_t line, uint64_t count) {
    if (sweep->row_count == sweep->room)
        sweep->steps_left = -1;
    else
        sweep->rows[sweep->row_count++] =
            (struct line_row){sweep->file, (int64_t)line, (int64_t)smaller(count, INT64_MAX)};
}

static void finish_line(struct sweep *sweep) {
    if (sweep->line && (sweep->is_reached || sweep->is_started))
        add_row(sweep, sweep->line, sweep->count);
}

enum how { RESUMES, STARTS, ENDS, STARTS_AND_ENDS };

/* A stretch begins at `position`, with the span's count unless it ENDS. */
static void cut(struct sweep *sweep, const struct span *span, uint64_t position, enum how how) {
    bool has_count = how < ENDS && span->kind != SKIPPED;
    struct stretch next = {has_count ? span->count : 0, has_count,
                           how == STARTS || how == STARTS_AND_ENDS};
    struct stretch *latest = &sweep->latest;
    if (how == RESUMES && sweep->line && !latest->starts_range && latest->has_count == has_count &&
        latest->count == span->count)
        return;
    uint64_t line = position >> 32;
    if (line > sweep->line) {
        finish_line(sweep);
        while (latest->has_count && ++sweep->line < line && sweep->steps_left >= 0)
            add_row(sweep, sweep->line, latest->count);
        sweep->line = line;
        sweep->count = latest->count;
        /* A line that begins with skipped text is not code, unless a range starts on it later. */
        sweep->is_reached = latest->has_count && (has_count || !next.starts_range);
        sweep->is_started = false;
    }
    if (has_count && next.starts_range) {
        sweep->is_started = true;
        if (span->kind != GAP)
            sweep->count = larger(sweep->count, next.count);
    }
    *latest = next;
}

static inline int by_end(const void *left, const void *right) {
    const struct span *one = ((const struct open *)left)->span;
    const struct span *other = ((const struct open *)right)->span;
    COMPARE(one->end, other->end);
    return 0;
}

static void push(struct sweep *sweep, const struct span *span) {
    uint64_t below = sweep->depth ? sweep->stack[sweep->depth - 1].soonest : UINT64_MAX;
    sweep->stack[sweep->depth++] = (struct open){span, smaller(below, span->end)};
}

/* Closes the spans that end by `position`. After each, the text belongs to the one around it. */
static void close_until(struct sweep *sweep, uint64_t position) {
    size_t top = sweep->depth, count = 0;
    while (sweep->depth && sweep->stack[sweep->depth - 1].soonest <= position)
        sweep->depth--, sweep->steps_left--;
    for (size_t at = sweep->depth; at < top; at++) {
        if (sweep->stack[at].span->end <= position)
            sweep->closed[count++] = sweep->stack[at];
        else
            push(sweep, sweep->stack[at].span);
    }
    if (!count)
        return;
    /* Spans with the same end stay in the order in which they started. */
    sort(sweep->closed, sweep->closed + count, count, sizeof *sweep->closed, by_end);
    uint64_t end = sweep->closed[0].span->end;
    for (size_t at = 1; at < count; at++) {
        const struct span *span = sweep->closed[at].span;
        bool is_innermost = at + 1 == count || sweep->closed[at + 1].span->end != span->end;
        if (is_innermost && span->end != end) {
            cut(sweep, span, end, RESUMES);
            end = span->end;
        }
    }
    if (end != position && sweep->depth)
        cut(sweep, sweep->stack[sweep->depth - 1].span, end, RESUMES);
    else if (end != position)
        cut(sweep, sweep->closed[count - 1].span, end, ENDS);
}

static void sweep_file(struct sweep *sweep, const struct span *span, const struct span *end) {
    sweep->line = 0;
    sweep->latest = (struct stretch){0};
    for (; span < end && sweep->steps_left >= 0; span++) {
        close_until(sweep, span->start);
        bool is_last = span + 1 == end, is_gap = span->kind == GAP;
        if (span->start < span->end) {
            if (is_last || span[1].start != span->start)
                cut(sweep, span, span->start, is_gap ? RESUMES : STARTS);
            push(sweep, span);
            continue;
        }
        /* An empty range has the count of the one around it. */
        const struct span *around = sweep->depth ? sweep->stack[sweep->depth - 1].span : span;
        if (!is_last && span->kind != SKIPPED) {
            cut(sweep, around, span->start, is_gap ? RESUMES : STARTS);
            continue;
        }
        cut(sweep, around, span->start, is_gap ? ENDS : STARTS_AND_ENDS);
        if (sweep->depth)
            cut(sweep, around, span->start, RESUMES);
    }
    close_until(sweep, UINT64_MAX);
    finish_line(sweep);
}

/* An outer span comes before those in it. */
static inline int by_start(const void *left, const void *right) {
    const struct span *one = left, *other = right;
    COMPARE(one->start, other->start);
    COMPARE(other->end, one->end);
    COMPARE(one->kind, other->kind);
    return 0;
}

/* Instances of a template, and uses of a macro, cover the same text and add up. Of several kinds of
 * range over one text, only the first counts. Returns how many spans are left. */
static size_t combine(struct span *spans, size_t count) {
    size_t kept = 0;
    for (const struct span *span = spans; span < spans + count; span++) {
        struct span *last = kept ? &spans[kept - 1] : NULL;
        if (!last || last->start != span->start || last->end != span->end)
            spans[kept++] = *span;
        else if (last->kind == span->kind)
            last->count += span->count;
    }
    return kept;
}

/* Only those of the `files` that are `wanted` are counted, and a count below zero is taken as zero.
 * Returns the number of rows, NO_MEMORY, or TOO_COMPLEX if `room` is too small. */
int64_t count_range_lines(struct line_row *rows, size_t room, const struct range *ranges,
                          size_t count, const bool *wanted, size_t files) {
    struct chains chains = chain_by_file(&ranges->file, sizeof *ranges, count, files);
    struct span *spans = malloc((2 * count + 1) * sizeof *spans);
    struct sweep sweep = {.rows = rows,
                          .room = room,
                          .steps_left = (int64_t)smaller(256 * count, (1 << 26) + 16 * count),
                          .stack = malloc((count + 1) * sizeof *sweep.stack),
                          .closed = malloc((2 * count + 1) * sizeof *sweep.closed)};
    bool has_memory = chains.firsts && spans && sweep.stack && sweep.closed;
    for (; has_memory && sweep.file < files && sweep.steps_left >= 0; sweep.file++) {
        size_t used = 0, at = wanted[sweep.file] ? chains.firsts[sweep.file] : count;
        for (; at < count; at = chains.nexts[at]) {
            const struct range *range = &ranges[at];
            if (range->kind != DECISION)
                spans[used++] =
                    (struct span){range->start, range->end,
                                  range->count < 0 ? 0 : (uint64_t)range->count, range->kind};
        }
        sort(spans, spans + used, used, sizeof *spans, by_start);
        sweep_file(&sweep, spans, spans + combine(spans, used));
    }
    free(chains.firsts), free(spans), free(sweep.stack), free(sweep.closed);
    return !has_memory ? NO_MEMORY : sweep.steps_left < 0 ? TOO_COMPLEX : (int64_t)sweep.row_count;
}
