/* The branches of each line, from LLVM's. A branch in a macro stands where the macro is used. The
 * instances of a template add up. An arm that the compiler knows to be impossible is left out. */
#include "regions.h"
#include "sorting.h"

/* A branch of the text. `position` is that of its first instance among all branches. */
struct site {
    uint64_t anchor, start, end, position, counts[2];
    uint32_t function, view;
    bool is_open[2];
};

struct branch_row {
    uint64_t file, line, block, number, count, arm;
};

static inline int by_instance(const void *left, const void *right) {
    const struct site *one = left, *other = right;
    COMPARE(one->anchor, other->anchor);
    COMPARE(one->start, other->start);
    COMPARE(one->function, other->function);
    COMPARE(one->view, other->view);
    return 0;
}

static inline int as_listed(const void *left, const void *right) {
    const struct site *one = left, *other = right;
    COMPARE(one->anchor, other->anchor);
    COMPARE(one->position, other->position);
    return 0;
}

/* One use of a macro can expand another twice, so a function can have several branches at one
 * place. The first of each function add up, then the second, and so on. Returns how many are left.
 */
static size_t add_instances(struct site *sites, size_t count) {
    size_t kept = 0, first = 0, into = 0;
    uint32_t function = 0;
    for (size_t at = 0; at < count; at++) {
        struct site site = sites[at];
        if (!at || sites[first].anchor != site.anchor || sites[first].start != site.start)
            into = first = kept;
        else
            into = site.function == function ? into + 1 : first;
        function = site.function;
        if (into == kept)
            sites[kept++] = site;
        else
            for (size_t arm = 0; arm < 2; arm++) {
                sites[into].counts[arm] += site.counts[arm];
                sites[into].is_open[arm] |= site.is_open[arm];
            }
    }
    return kept;
}

static struct branch_row *list_arms(struct branch_row *row, size_t file, const struct site *site,
                                    size_t count) {
    for (uint64_t line = 0, block = 0; count--; site++) {
        if (site->anchor >> 32 != line)
            line = site->anchor >> 32, block = 0;
        uint64_t last = site->end >> 32 == line ? (uint32_t)site->end : INT32_MAX;
        for (size_t arm = 0; arm < 2; arm++)
            if (site->is_open[arm])
                *row++ = (struct branch_row){
                    .file = file,
                    .line = line,
                    .block = block,
                    .number = 2 * block + arm,
                    .count = site->counts[arm] > INT64_MAX ? 0 : site->counts[arm],
                    .arm = pack_arm(arm ? ARM_FALSE : ARM_TRUE, (uint32_t)site->anchor,
                                    site->view ? 0 : last),
                };
        block += site->is_open[0] || site->is_open[1];
    }
    return row;
}

/* `rows` has room for two for each branch. Only those of the `files` that are `wanted` are listed,
 * and a count below zero is taken as zero. Returns the number of rows, or NO_MEMORY. */
int64_t list_branches(struct branch_row *rows, const struct branch *branches, size_t count,
                      const bool *wanted, size_t files) {
    struct chains chains = chain_by_file(&branches->file, sizeof *branches, count, files);
    struct site *sites = malloc((2 * count + 1) * sizeof *sites);
    struct branch_row *end = rows;
    bool has_memory = chains.firsts && sites;
    for (size_t file = 0; has_memory && file < files; file++) {
        size_t used = 0;
        for (size_t at = chains.firsts[file]; wanted[file] && at < count; at = chains.nexts[at]) {
            const struct branch *one = &branches[at];
            struct site *site = &sites[used++];
            *site =
                (struct site){one->anchor,      one->start, one->end, at, .function = one->function,
                              .view = one->view};
            for (size_t arm = 0; arm < 2; arm++) {
                site->counts[arm] = one->counts[arm] < 0 ? 0 : (uint64_t)one->counts[arm];
                site->is_open[arm] = !one->is_folded[arm];
            }
        }
        sort(sites, sites + used, used, sizeof *sites, by_instance);
        used = add_instances(sites, used);
        sort(sites, sites + used, used, sizeof *sites, as_listed);
        end = list_arms(end, file, sites, used);
    }
    free(chains.firsts), free(sites);
    return has_memory ? end - rows : NO_MEMORY;
}
