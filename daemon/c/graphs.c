/* The flow graphs of a .gcno file. */
#include <string.h>

#include "kernels.h"

enum { FUNCTION_TAG = 0x01000000, BLOCKS_TAG = 0x01410000, ARCS_TAG = 0x01430000 };
enum { ENTRY, EXIT };
enum { ON_TREE = 1 };

/* GRAPH and ARC in shmprof/formats/gcov/kernels.py. */
struct graph {
    uint64_t record, record_size;
    uint32_t identity[3], blocks, arcs, counters;
};

struct arc {
    uint32_t owner, source, target, flags;
};

static inline uint32_t word_at(const uint8_t *data) {
    uint32_t word;
    memcpy(&word, data, sizeof word);
    return word;
}

/* A record is a tag, a length in `unit`s and a body. One of arcs has their block, and then a target
 * and flags for each. There is room for a graph in 20 bytes, and an arc in 8. Returns the number of
 * graphs, or -1 if the file is damaged. */
int64_t read_graphs(struct graph *graphs, struct arc *arcs, const uint8_t *data, size_t at,
                    size_t size, size_t unit) {
    struct graph *graph = NULL;
    uint32_t count = 0;
    for (size_t length; at + 8 <= size; at += 8 + length) {
        const uint8_t *body = data + at + 8;
        uint32_t tag = word_at(data + at);
        length = word_at(data + at + 4) * unit;
        if (length > size - at - 8)
            return -1;
        if (tag == FUNCTION_TAG) {
            if (length < sizeof graph->identity)
                return -1;
            graph = &graphs[count++];
            *graph = (struct graph){.record = at + 8, .record_size = length, .blocks = EXIT + 1};
            memcpy(graph->identity, body, sizeof graph->identity);
        } else if ((tag == BLOCKS_TAG || tag == ARCS_TAG) && (!graph || length < 4)) {
            return -1;
        } else if (tag == BLOCKS_TAG) {
            if (word_at(body) < graph->blocks)
                return -1;
            graph->blocks = word_at(body);
        } else if (tag == ARCS_TAG) {
            for (size_t next = 4; next + 8 <= length; next += 8, arcs++) {
                *arcs = (struct arc){count - 1, word_at(body), word_at(body + next),
                                     word_at(body + next + 4)};
                if (larger(arcs->source, arcs->target) >= graph->blocks)
                    return -1;
                graph->arcs++;
                graph->counters += !(arcs->flags & ON_TREE);
            }
        }
    }
    return at == size ? (int64_t)count : -1;
}

/* At a leaf of the tree, `open` is the one arc whose count is not known yet. */
struct block {
    uint64_t surplus, degree, open;
};

static inline uint32_t joined(uint32_t block) {
    return block == EXIT ? ENTRY : block;
}

static void solve_graph(uint64_t *counts, const struct graph *graph, const struct arc *arcs,
                        struct block *blocks) {
    memset(blocks, 0, graph->blocks * sizeof *blocks);
    for (size_t at = 0; at < graph->arcs; at++) {
        struct block *from = &blocks[joined(arcs[at].source)];
        struct block *to = &blocks[joined(arcs[at].target)];
        from->surplus -= counts[at], to->surplus += counts[at];
        if (arcs[at].flags & ON_TREE)
            from->degree++, to->degree++, from->open ^= at, to->open ^= at;
    }
    for (uint32_t first = 0; first < graph->blocks; first++) {
        for (uint32_t leaf = first, other; leaf != ENTRY && blocks[leaf].degree == 1;
             leaf = other) {
            size_t at = blocks[leaf].open;
            bool leads_out = joined(arcs[at].source) == leaf;
            other = joined(leads_out ? arcs[at].target : arcs[at].source);
            counts[at] = leads_out ? blocks[leaf].surplus : -blocks[leaf].surplus;
            blocks[other].surplus += blocks[leaf].surplus;
            blocks[other].open ^= at;
            blocks[other].degree--, blocks[leaf].degree--;
        }
    }
}

/* Fills in the counts of the tree's arcs, from its leaves. `blocks` is room for any graph's. */
void solve_graphs(uint64_t *counts, const struct graph *graphs, size_t count,
                  const struct arc *arcs, struct block *blocks) {
    for (size_t i = 0, first = 0; i < count; first += graphs[i++].arcs)
        solve_graph(counts + first, &graphs[i], arcs + first, blocks);
}
