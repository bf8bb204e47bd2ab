/* Decoding the records of LLVM's coverage mapping, and working out the count of each range. */
#include <stdlib.h>
#include <string.h>

#include "regions.h"

enum { RECORD_HEAD = 28 };
/* The lowest two bits of a term. The rest is the number of a counter or of an expression. */
enum { ZERO, COUNTER, DIFFERENCE, SUM };
enum { IS_EXPANSION = 4, KIND_SHIFT = 3 };
#define IS_GAP (UINT32_C(1) << 31)

struct record {
    uint64_t name, hash, unit, offset, size, is_placeholder;
};

/* A unit that declares a function and does not use it may describe it by one empty range. */
static bool is_placeholder(const uint8_t *data, size_t size) {
    struct numbers numbers = {data, data + size, false};
    if (next_word(&numbers) != 1)
        return false;
    next_word(&numbers);
    return next_word(&numbers) == 0 && next_word(&numbers) == 1 && next_word(&numbers) % 4 == ZERO;
}

/* `records` has room for one in every RECORD_HEAD bytes. Returns their number, or DAMAGED. */
int64_t list_records(struct record *records, const uint8_t *data, size_t size) {
    int64_t count = 0;
    for (size_t at = 0; at < size; at += -at % 8) {
        struct record record = {.offset = at + RECORD_HEAD};
        if (size - at < RECORD_HEAD)
            return DAMAGED;
        memcpy(&record.name, data + at, 8);
        memcpy(&record.size, data + at + 8, 4);
        memcpy(&record.hash, data + at + 12, 8);
        memcpy(&record.unit, data + at + 20, 8);
        if (record.size > size - record.offset)
            return DAMAGED;
        record.is_placeholder = !record.hash && is_placeholder(data + record.offset, record.size);
        records[count++] = record;
        at = record.offset + record.size;
    }
    return count;
}

/* Where a function's mapping, its unit's files and its counters lie. A function that has no
 * counters was never compiled to code, and all its counts are zero. */
struct function {
    uint64_t offset, size, first_file, files, first_counter, counters;
};

struct expression {
    uint32_t terms[2];
    uint64_t values[2];
    enum { UNSEEN, OPEN, KNOWN } state;
};

struct view {
    uint32_t file;
    uint64_t anchor;
    size_t first_range, end_range, first_branch, end_branch;
    bool is_expanded, has_place;
};

struct decoding {
    struct numbers numbers;
    uint32_t function;
    const uint64_t *counters;
    size_t counter_count, expression_count, view_count;
    /* Room for the largest function. */
    struct expression *expressions;
    struct view *views;
    uint32_t *stack, *visited;
    struct branch *own_branches;
    /* The outputs. */
    struct range *ranges;
    struct branch *branches;
    size_t range_count, branch_count;
};

/* For an expression, this needs the values of its terms. */
static uint64_t known_value(struct decoding *decoding, uint32_t term) {
    uint32_t number = term / 4;
    if (term % 4 == ZERO || (term % 4 == COUNTER && !decoding->counter_count))
        return 0;
    if (term % 4 == COUNTER)
        return number < decoding->counter_count ? decoding->counters[number]
                                                : refuse(&decoding->numbers);
    const uint64_t *values = decoding->expressions[number].values;
    return term % 4 == SUM ? values[0] + values[1] : values[0] - values[1];
}

/* Opens the term's expression, if it is one and is not known yet. Returns whether it did. One that
 * is open already would depend on itself. */
static bool open_expression(struct decoding *decoding, uint32_t term, size_t *depth) {
    if (term % 4 < DIFFERENCE)
        return false;
    if (term / 4 >= decoding->expression_count || decoding->expressions[term / 4].state == OPEN)
        return refuse(&decoding->numbers), true;
    if (decoding->expressions[term / 4].state == KNOWN)
        return false;
    decoding->expressions[term / 4].state = OPEN;
    decoding->stack[(*depth)++] = term / 4;
    return true;
}

/* Each expression is worked out once, and with no recursion, however deep it is. */
static int64_t value_of(struct decoding *decoding, uint32_t term) {
    size_t depth = 0;
    open_expression(decoding, term, &depth);
    while (depth && !decoding->numbers.is_damaged) {
        struct expression *top = &decoding->expressions[decoding->stack[depth - 1]];
        if (open_expression(decoding, top->terms[0], &depth) ||
            open_expression(decoding, top->terms[1], &depth))
            continue;
        for (size_t side = 0; side < 2; side++)
            top->values[side] = known_value(decoding, top->terms[side]);
        top->state = KNOWN;
        depth--;
    }
    return decoding->numbers.is_damaged ? 0 : (int64_t)known_value(decoding, term);
}

static void read_arms(struct decoding *decoding, struct branch *branch, bool is_condition) {
    for (size_t arm = 0; arm < 2; arm++) {
        uint32_t term = next_word(&decoding->numbers);
        branch->is_folded[arm] = term % 4 == ZERO;
        branch->counts[arm] = value_of(decoding, term);
    }
    if (is_condition) {
        branch->id = (uint16_t)next_below(&decoding->numbers, INT16_MAX);
        for (size_t arm = 0; arm < 2; arm++)
            branch->next[arm] = (uint16_t)next_below(&decoding->numbers, INT16_MAX);
    }
}

/* A range's first line counts from that of the one before. Two columns of 0 mean whole lines. */
static void read_extent(struct numbers *numbers, struct range *range, uint64_t *line) {
    *line += next_word(numbers);
    uint32_t column = next_word(numbers);
    uint64_t last_line = *line + next_word(numbers);
    uint32_t last_column = next_word(numbers);
    if (last_column & IS_GAP && range->kind < BRANCH)
        range->kind = GAP;
    last_column &= ~IS_GAP;
    if (!column && !last_column)
        column = 1, last_column = UINT32_MAX;
    range->start = *line << 32 | column;
    range->end = last_line << 32 | last_column;
    if (last_line > INT32_MAX || range->end < range->start)
        refuse(numbers);
}

static void read_view(struct decoding *decoding, uint32_t number, size_t *branch_count) {
    struct numbers *numbers = &decoding->numbers;
    struct view *view = &decoding->views[number];
    view->first_range = decoding->range_count, view->first_branch = *branch_count;
    uint64_t line = 0;
    for (uint32_t count = next_count(numbers, 5); count; count--) {
        struct range range = {.function = decoding->function, .file = view->file, .view = number};
        struct branch branch = {.function = decoding->function, .view = number};
        uint32_t head = next_word(numbers), rest = head >> KIND_SHIFT;
        if (head % 4 != ZERO) {
            range.count = value_of(decoding, head);
        } else if (head & IS_EXPANSION) {
            range.kind = EXPANSION, range.detail = rest;
        } else if ((range.kind = rest) == BRANCH || rest == CONDITION) {
            read_arms(decoding, &branch, rest == CONDITION);
        } else if (rest == DECISION) {
            range.count = next_word(numbers);
            range.detail = (uint32_t)next_below(numbers, INT16_MAX);
        } else if (rest != CODE && rest != SKIPPED) {
            refuse(numbers);
        }
        read_extent(numbers, &range, &line);
        if (range.kind == EXPANSION) {
            if (rest >= decoding->view_count || decoding->views[rest].is_expanded)
                refuse(numbers);
            else
                decoding->views[rest].is_expanded = true;
        }
        if (numbers->is_damaged)
            break;
        branch.start = range.start, branch.end = range.end;
        if (range.kind == BRANCH || range.kind == CONDITION)
            decoding->own_branches[(*branch_count)++] = branch;
        else
            decoding->ranges[decoding->range_count++] = range;
    }
    view->end_range = decoding->range_count, view->end_branch = *branch_count;
}

/* Goes through the views from the outside in, and lists their branches in that order. Then gives
 * each expansion the count of the first range of its view. Views that expand each other in a circle
 * are never reached.
 *
 * Clang does not always record where a macro is used. Like llvm-cov, this then leaves out the
 * macro's branches, which have no place in the function's own text. */
static void walk_views(struct decoding *decoding) {
    size_t depth = 0, seen = 0;
    for (size_t number = decoding->view_count; number--;)
        if (!decoding->views[number].is_expanded)
            decoding->stack[depth++] = (uint32_t)number;
    if (depth)
        decoding->views[decoding->stack[depth - 1]].has_place = true;
    uint32_t file = depth ? decoding->views[decoding->stack[depth - 1]].file : 0;
    while (depth) {
        const struct view *view =
            &decoding->views[decoding->visited[seen++] = decoding->stack[--depth]];
        for (size_t at = view->first_branch; view->has_place && at < view->end_branch; at++) {
            struct branch *branch = &decoding->branches[decoding->branch_count++];
            *branch = decoding->own_branches[at];
            branch->file = file;
            branch->anchor = view->is_expanded ? view->anchor : branch->start;
        }
        for (size_t at = view->end_range; at-- > view->first_range;) {
            const struct range *range = &decoding->ranges[at];
            if (range->kind != EXPANSION)
                continue;
            decoding->views[range->detail].has_place = view->has_place;
            decoding->views[range->detail].anchor = view->is_expanded ? view->anchor : range->start;
            decoding->stack[depth++] = range->detail;
        }
    }
    if (seen < decoding->view_count)
        refuse(&decoding->numbers);
    while (seen--) {
        const struct view *view = &decoding->views[decoding->visited[seen]];
        for (size_t at = view->first_range; at < view->end_range; at++) {
            struct range *range = &decoding->ranges[at];
            if (range->kind != EXPANSION)
                continue;
            const struct view *inner = &decoding->views[range->detail];
            size_t first = inner->first_range;
            while (first < inner->end_range && decoding->ranges[first].kind == DECISION)
                first++;
            range->count = first < inner->end_range ? decoding->ranges[first].count : 0;
        }
    }
}

static void read_function(struct decoding *decoding, const uint32_t *files, size_t file_count) {
    struct numbers *numbers = &decoding->numbers;
    decoding->view_count = next_count(numbers, 2);
    for (size_t at = 0; at < decoding->view_count; at++) {
        size_t file = next_below(numbers, file_count);
        decoding->views[at] = (struct view){.file = numbers->is_damaged ? 0 : files[file]};
    }
    decoding->expression_count = next_count(numbers, 2);
    for (size_t at = 0; at < decoding->expression_count; at++) {
        uint32_t left = next_word(numbers), right = next_word(numbers);
        decoding->expressions[at] = (struct expression){.terms = {left, right}};
    }
    size_t branch_count = 0;
    for (uint32_t view = 0; view < decoding->view_count; view++)
        read_view(decoding, view, &branch_count);
    if (!numbers->is_damaged)
        walk_views(decoding);
}

/* `ranges` and `branches` have room for one in every 5 bytes of the functions' mappings, and
 * `sizes` gets their numbers. Returns 0, DAMAGED or NO_MEMORY. */
int64_t count_ranges(struct range *ranges, struct branch *branches, size_t sizes[2],
                     const struct function *functions, size_t count, const uint8_t *data,
                     const uint32_t *files, const uint64_t *counters) {
    size_t most = 1;
    for (size_t at = 0; at < count; at++)
        most = larger(most, functions[at].size / 2 + 1);
    struct decoding decoding = {.expressions = malloc(most * sizeof *decoding.expressions),
                                .views = malloc(most * sizeof *decoding.views),
                                .stack = malloc(most * sizeof *decoding.stack),
                                .visited = malloc(most * sizeof *decoding.visited),
                                .own_branches = malloc(most * sizeof *decoding.own_branches),
                                .ranges = ranges,
                                .branches = branches};
    bool has_memory = decoding.expressions && decoding.views && decoding.stack &&
                      decoding.visited && decoding.own_branches;
    for (; has_memory && decoding.function < count && !decoding.numbers.is_damaged;
         decoding.function++) {
        const struct function *function = &functions[decoding.function];
        decoding.numbers.at = data + function->offset;
        decoding.numbers.end = decoding.numbers.at + function->size;
        decoding.counters = counters + function->first_counter;
        decoding.counter_count = function->counters;
        read_function(&decoding, files + function->first_file, function->files);
    }
    free(decoding.expressions), free(decoding.views), free(decoding.stack);
    free(decoding.visited), free(decoding.own_branches);
    sizes[0] = decoding.range_count, sizes[1] = decoding.branch_count;
    return !has_memory ? NO_MEMORY : decoding.numbers.is_damaged ? DAMAGED : 0;
}
