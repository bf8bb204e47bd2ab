/* The counts of one object's lines and branches, from the counts of its arcs, as gcov gives them.
 *
 * A line has run once for each time that control came to its blocks from elsewhere, and once for
 * each turn of a loop that lies wholly on the line. A line to which no block belongs has the counts
 * of the blocks that mention it. Functions that start on the same line, such as the instances of a
 * template, are each counted alone and then added up. */
#include <stdlib.h>

#include "graphs.h"

/* Blocks are numbered through the whole object. `instance` is 0, or 1 plus the number of a function
 * that is counted alone. */
struct entry {
    uint32_t file, line, instance, block, relation;
};

struct edge {
    uint32_t source, target, order, is_fake;
    int64_t count, unused; /* the part of the count that no loop has taken yet */
};

struct node {
    int64_t count;
    uint32_t first_edge, next_edge;
    uint32_t line, times; /* the last line that it belonged to, and how many times */
    uint32_t closes_loop; /* the last line on which an edge led back to it */
    uint32_t first_file, first_line;
    uint64_t search; /* the last search for a loop that has visited it */
};

struct line_row {
    int64_t file, line, count;
};

struct branch_row {
    int64_t file, line, block, number, count;
    uint64_t arm;
};

struct counting {
    struct node *nodes;
    struct edge *edges;
    uint32_t *path, line;
    uint64_t search;
    int64_t steps_left;
};

#define for_each_edge(one, counting, block)                                                        \
    for (struct edge *one = &(counting)->edges[(counting)->nodes[block].first_edge];               \
         one < &(counting)->edges[(counting)->nodes[(block) + 1].first_edge]; one++)

static int by_place(const void *left, const void *right) {
    const struct entry *one = left, *other = right;
    COMPARE(one->file, other->file);
    COMPARE(one->line, other->line);
    COMPARE(one->instance, other->instance);
    COMPARE(one->block, other->block);
    return 0;
}

static int by_ends(const void *left, const void *right) {
    const struct edge *one = left, *other = right;
    COMPARE(one->source, other->source);
    COMPARE(one->target, other->target);
    COMPARE(one->order, other->order);
    return 0;
}

/* Damaged counts may wrap around, which must not be undefined. */
static int64_t plus(int64_t one, uint64_t other) {
    return (int64_t)((uint64_t)one + other);
}

/* Finds the first loop on the line that has `start` as its lowest block, and takes as many turns
 * out of its edges as they all have left. Returns that number. */
static int64_t take_loop(struct counting *counting, uint32_t start) {
    struct node *nodes = counting->nodes;
    size_t depth = 1;
    counting->search++;
    counting->path[0] = start;
    nodes[start].next_edge = nodes[start].first_edge;
    while (depth && counting->steps_left-- > 0) {
        uint32_t block = counting->path[depth - 1];
        if (nodes[block].next_edge == nodes[block + 1].first_edge) {
            depth--;
            continue;
        }
        const struct edge *edge = &counting->edges[nodes[block].next_edge++];
        struct node *target = &nodes[edge->target];
        if (edge->target < start || edge->unused <= 0 || target->line != counting->line)
            continue;
        if (edge->target == start) {
            int64_t turns = edge->unused;
            for (size_t at = 0; at < depth; at++) {
                int64_t left = counting->edges[nodes[counting->path[at]].next_edge - 1].unused;
                turns = left < turns ? left : turns;
            }
            for (size_t at = 0; at < depth; at++)
                counting->edges[nodes[counting->path[at]].next_edge - 1].unused -= turns;
            return turns;
        }
        if (target->search != counting->search) {
            target->search = counting->search;
            target->next_edge = target->first_edge;
            counting->path[depth++] = edge->target;
        }
    }
    return 0;
}

static int64_t count_line(struct counting *counting, const struct entry *first,
                          const struct entry *end) {
    struct node *nodes = counting->nodes;
    int64_t mentioned = 0, entered = 0;
    bool has_blocks = false;
    counting->line++;
    for (const struct entry *entry = first; entry < end; entry++) {
        struct node *node = &nodes[entry->block];
        if (entry->relation == MENTIONS) {
            mentioned = plus(mentioned, (uint64_t)node->count);
            continue;
        }
        node->times = node->line == counting->line ? node->times + 1 : 1;
        node->line = counting->line;
        entered = plus(entered, (uint64_t)node->count);
        has_blocks = true;
    }
    if (!has_blocks)
        return mentioned;

    for (const struct entry *entry = first; entry < end; entry++) {
        bool is_repeat = entry > first && entry[-1].block == entry->block;
        if (is_repeat || nodes[entry->block].line != counting->line)
            continue;
        for_each_edge (edge, counting, entry->block) {
            struct node *target = &nodes[edge->target];
            counting->steps_left--;
            edge->unused = edge->count;
            if (target->line != counting->line)
                continue;
            entered = plus(entered, -(uint64_t)edge->count * target->times);
            if (edge->target <= edge->source)
                target->closes_loop = counting->line;
        }
    }
    for (const struct entry *entry = first; entry < end; entry++)
        if (nodes[entry->block].closes_loop == counting->line)
            for (int64_t turns; (turns = take_loop(counting, entry->block));)
                entered = plus(entered, (uint64_t)turns);
    return entered;
}

/* A block that can go on in only one way has no branches, and a call that may not return is none.
 */
static bool has_branches(struct counting *counting, uint32_t block) {
    size_t ways = 0;
    for_each_edge (edge, counting, block)
        ways += !edge->is_fake, counting->steps_left--;
    return ways > 1;
}

/* The line at which a block's code starts, or 0. One with no code stands for the one that it leads
 * to, which for all that compilers make is a few steps away. */
static uint32_t line_of(const struct counting *counting, uint32_t block, uint32_t file) {
    const struct node *node = &counting->nodes[block];
    for (int steps = 8; steps && !node->first_line && node[1].first_edge == node->first_edge + 1;
         steps--)
        node = &counting->nodes[counting->edges[node->first_edge].target];
    return node->first_file == file ? node->first_line : 0;
}

/* Makes the nodes, the edges and the entries. Returns how many entries there are. */
static size_t lay_out(struct counting *counting, struct entry *entries, const struct graph *graphs,
                      size_t count, const bool *is_alone, const struct arc *arcs,
                      const int64_t *counts, const struct place *places) {
    struct node *nodes = counting->nodes;
    uint32_t base = 0, edge_count = 0;
    size_t entry_count = 0;
    for (const struct graph *graph = graphs; graph < graphs + count; base += graph++->blocks) {
        for (uint32_t end = edge_count + graph->arcs; edge_count < end; edge_count++) {
            const struct arc *arc = &arcs[edge_count];
            int64_t taken = counts[edge_count];
            counting->edges[edge_count] = (struct edge){
                base + arc->source, base + arc->target, edge_count, arc->flags & FAKE, taken, 0};
            nodes[base + arc->source + 1].first_edge++;
            nodes[base + arc->target].count =
                plus(nodes[base + arc->target].count, (uint64_t)taken);
            if (arc->source == ENTRY)
                nodes[base].count = plus(nodes[base].count, (uint64_t)taken);
        }
        qsort(counting->edges + edge_count - graph->arcs, graph->arcs, sizeof *counting->edges,
              by_ends);
        for (const struct place *end = places + graph->places; places < end; places++) {
            struct node *node = &nodes[base + places->block];
            if (!node->first_line)
                node->first_file = places->file, node->first_line = places->line;
            /* gcov takes the block with the highest number for the exit. */
            bool is_outer = places->block == ENTRY || places->block + 1 == graph->blocks;
            if (graph->is_artificial || (places->relation == BELONGS && is_outer))
                continue;
            bool is_own = is_alone[graph - graphs] && places->file == graph->file &&
                          graph->first_line <= places->line && places->line <= graph->last_line;
            uint32_t instance = is_own ? (uint32_t)(graph - graphs) + 1 : 0;
            entries[entry_count++] = (struct entry){places->file, places->line, instance,
                                                    base + places->block, places->relation};
        }
    }
    for (uint32_t block = 0; block < base; block++)
        nodes[block + 1].first_edge += nodes[block].first_edge;
    qsort(entries, entry_count, sizeof *entries, by_place);
    return entry_count;
}

/* `lines` has room for a row for each place. `sizes` has the room for branches in its second word,
 * and gets the numbers of rows. Returns 0, TOO_COMPLEX or NO_MEMORY. */
int64_t count_graph_lines(struct line_row *lines, struct branch_row *branches, size_t sizes[2],
                          const struct graph *graphs, size_t count, const bool *is_alone,
                          const struct arc *arcs, const int64_t *counts,
                          const struct place *places) {
    size_t blocks = 0, arc_count = 0, place_count = 0, room = sizes[1];
    for (size_t at = 0; at < count; at++)
        blocks += graphs[at].blocks, arc_count += graphs[at].arcs, place_count += graphs[at].places;
    size_t size = arc_count + place_count, steps = smaller(1024 * size, (1 << 27) + 32 * size);
    struct counting counting = {.nodes = calloc(blocks + 1, sizeof *counting.nodes),
                                .edges = malloc((arc_count + 1) * sizeof *counting.edges),
                                .path = malloc((blocks + 1) * sizeof *counting.path),
                                .steps_left = (int64_t)steps};
    struct entry *entries = malloc((place_count + 1) * sizeof *entries), *end = entries;
    bool has_memory = counting.nodes && counting.edges && counting.path && entries;
    if (has_memory)
        end += lay_out(&counting, entries, graphs, count, is_alone, arcs, counts, places);

    size_t line_count = 0, branch_count = 0, first_branch = 0;
    for (struct entry *first = entries, *next; first < end && counting.steps_left >= 0;
         first = next) {
        for (next = first; next < end && next->file == first->file && next->line == first->line &&
                           next->instance == first->instance;)
            next++;
        if (first == entries || first[-1].file != first->file || first[-1].line != first->line) {
            lines[line_count++] = (struct line_row){first->file, first->line, 0};
            first_branch = branch_count;
        }
        int64_t *total = &lines[line_count - 1].count, number = 0;
        *total = plus(*total, (uint64_t)count_line(&counting, first, next));
        for (const struct entry *entry = first; entry < next && counting.steps_left >= 0; entry++) {
            bool takes_branches = entry->relation == BELONGS || entry->relation == ENDS;
            if (!takes_branches || !has_branches(&counting, entry->block))
                continue;
            for_each_edge (edge, &counting, entry->block) {
                size_t at = first_branch + (size_t)number;
                if (at == room)
                    counting.steps_left = -1;
                if (edge->is_fake || at == room)
                    continue;
                if (at == branch_count)
                    branches[branch_count++] = (struct branch_row){
                        .file = first->file,
                        .line = first->line,
                        .number = number,
                        .arm = pack_arm(ARM_JUMP, line_of(&counting, edge->target, first->file), 0),
                    };
                branches[at].count = plus(branches[at].count, (uint64_t)edge->count);
                number++;
            }
        }
    }
    free(counting.nodes), free(counting.edges), free(counting.path), free(entries);
    sizes[0] = line_count, sizes[1] = branch_count;
    return !has_memory ? NO_MEMORY : counting.steps_left < 0 ? TOO_COMPLEX : 0;
}
