#include "formats/gcov/gcov.h"

#include "core/log.h"
#include "core/text.h"
#include "formats/gcov/object.h"

#define OLDEST_GCC 11
#define NEWEST_GCC 16
#define SITES 0xff
#define SITE_WORDS (sizeof(struct shmprof_gcov_site) / sizeof(uint64_t))

/* For each kind of counter, the span that it must lie in. */
static const uint8_t SPAN_OF[] = {0, 1, 1, SITES, SITES, 2, 3, 4, 5, 5};

#define VERSION(a, b, c) (SHMPROF_GCOV_BY_CLANG | (a) << 24 | (b) << 16 | (c) << 8 | '*')

static bool is_clangs(const struct shmprof_gcov_object *object) {
    return object->version & SHMPROF_GCOV_BY_CLANG;
}

/* The release whose structs the object has. "B22*" is 12.2. */
static uint64_t major_of(const struct shmprof_gcov_object *object) {
    if (is_clangs(object))
        return 11;
    return ((object->version >> 24) - 'A') * 10 + ((object->version >> 16 & 0xff) - '0');
}

static bool is_known(const struct shmprof_gcov_object *object) {
    if (is_clangs(object))
        return object->version == VERSION('4', '0', '8') ||
               object->version == VERSION('B', '1', '1');
    return major_of(object) >= OLDEST_GCC && major_of(object) <= NEWEST_GCC;
}

/* GCC 14 added conditions, and 15 paths. */
static uint32_t kinds_of(const struct shmprof_gcov_object *object) {
    return major_of(object) < 14 ? SHMPROF_GCOV_KINDS_IN_11 : major_of(object) == 14 ? 9 : 10;
}

static const struct functions *functions_of(const struct shmprof_gcov_object *object) {
    return (const struct functions *)(object->mergers + kinds_of(object));
}

/* NULL if the linker kept another object's copy. */
static const struct function *function_at(const struct shmprof_gcov_object *object, uint32_t at) {
    const struct function *function = functions_of(object)->each[at];
    return function && function->owner == object ? function : NULL;
}

/* libgcov lists only objects of its own version, so checking the first is enough. */
#define for_each_object(object, module)                                                            \
    for (__auto_type object = (module)->gcov.objects; object; object = object->next)

/* Goes through an object's arrays, by function and then by kind. */
struct walk {
    const struct shmprof_gcov_object *object;
    uint32_t function, kind;
    const struct array *array; /* NULL: before the function's first */
};

static bool next_array(struct walk *walk) {
    const struct shmprof_gcov_object *object = walk->object;
    for (; walk->function < functions_of(object)->count; walk->function++, walk->array = NULL) {
        const struct function *function = function_at(object, walk->function);
        uint32_t kind = walk->array ? walk->kind + 1 : 0;
        while (kind < kinds_of(object) && !object->mergers[kind])
            kind++;
        if (function && kind < kinds_of(object)) {
            walk->kind = kind;
            walk->array = walk->array ? walk->array + 1 : function->arrays;
            return true;
        }
    }
    return false;
}

/* Packs each array's length and its first word in its span, or the same in sites. Returns whether
 * all of them lie where they should. */
static bool pack_arrays_of(const struct shmprof_module *module,
                           const struct shmprof_gcov_object *object,
                           struct shmprof_packer *packer) {
    for (struct walk walk = {.object = object}; next_array(&walk);) {
        bool is_site = SPAN_OF[walk.kind] == SITES;
        const struct shmprof_span *span =
            is_site ? &module->gcov.sites : &module->spans[SPAN_OF[walk.kind]];
        size_t words = walk.array->length, unit = is_site ? SITE_WORDS : 1;
        size_t first = words ? distance(span->start, walk.array->counters) / sizeof(uint64_t) : 0;
        if (first > span_words(span) || words > span_words(span) - first)
            return false;
        uint32_t row[] = {(uint32_t)(words / unit), (uint32_t)(first / unit)};
        shmprof_pack_raw(packer, row, sizeof row);
    }
    return true;
}

/* Each of these packs one object's part of a table. */
typedef void pack_part(const struct shmprof_module *module,
                       const struct shmprof_gcov_object *object, struct shmprof_packer *packer);

static void pack_object(UNUSED const struct shmprof_module *module,
                        const struct shmprof_gcov_object *object, struct shmprof_packer *packer) {
    uint32_t kinds = 0;
    for (uint32_t kind = 0; kind < kinds_of(object); kind++)
        kinds |= object->mergers[kind] ? 1u << kind : 0;
    uint32_t row[] = {object->version, object->stamp, major_of(object) > 11 ? object->checksum : 0,
                      kinds, functions_of(object)->count};
    shmprof_pack_raw(packer, row, sizeof row);
}

static void pack_path(UNUSED const struct shmprof_module *module,
                      const struct shmprof_gcov_object *object, struct shmprof_packer *packer) {
    shmprof_pack_raw(packer, object->path, shmprof_length(object->path) + 1);
}

static void pack_functions(UNUSED const struct shmprof_module *module,
                           const struct shmprof_gcov_object *object,
                           struct shmprof_packer *packer) {
    for (uint32_t at = 0; at < functions_of(object)->count; at++) {
        const struct function *function = function_at(object, at);
        uint32_t row[4] = {function != NULL};
        if (function)
            copy_bytes(row + 1, &function->ident, 3 * sizeof *row);
        shmprof_pack_raw(packer, row, sizeof row);
    }
}

static void pack_arrays(const struct shmprof_module *module,
                        const struct shmprof_gcov_object *object, struct shmprof_packer *packer) {
    pack_arrays_of(module, object, packer);
}

static void pack_table(const struct shmprof_module *module, struct shmprof_packer *packer,
                       const char *name, pack_part *part) {
    struct shmprof_packer measure = {NULL, 0, 0, NULL};
    for_each_object (object, module)
        part(module, object, &measure);
    shmprof_pack_word(packer, name);
    shmprof_pack_bytes_head(packer, measure.size);
    if (only_measures(packer))
        packer->size += measure.size;
    else
        for_each_object (object, module)
            part(module, object, packer);
}

void shmprof_gcov_body(const struct shmprof_module *module, struct shmprof_packer *packer) {
    if (only_measures(packer) && module->gcov.body_size) {
        packer->size += module->gcov.body_size;
        return;
    }
    shmprof_pack_map(packer, 4);
    pack_table(module, packer, "objects", pack_object);
    pack_table(module, packer, "paths", pack_path);
    pack_table(module, packer, "functions", pack_functions);
    pack_table(module, packer, "arrays", pack_arrays);
}

void shmprof_gcov_note_object(struct shmprof_module *module,
                              const struct shmprof_gcov_object *object) {
    bool is_empty = is_known(object) && !functions_of(object)->count;
    if (module->gcov.root->objects != object && !is_empty)
        module->gcov.refused = object;
}

void shmprof_gcov_add_object(struct shmprof_module *module, struct shmprof_gcov_object *object) {
    if (!is_known(object)) {
        module->gcov.refused = object;
        return;
    }
    object->next = module->gcov.root->objects;
    module->gcov.root->objects = object;
}

uint64_t shmprof_gcov_sum_of_arcs(const struct shmprof_module *module) {
    uint64_t sum = 0;
    for (const uint64_t *word = module->spans[0].start; word < module->spans[0].end; word++)
        sum += load_relaxed(word);
    return sum;
}

/* An executable starts last, and sees the libraries that have counters and no libshmprof. */
static uint64_t count_unlinked(const struct shmprof_module *executable) {
    uint64_t unlinked = 0;
    for (__auto_type root = executable->gcov.master->roots; root; root = root->next) {
        const struct shmprof_module *module = executable->process->modules;
        while (module && module->gcov.root != root)
            module = module->next;
        unlinked += !module;
    }
    return unlinked;
}

void shmprof_gcov_take_objects(struct shmprof_module *module) {
    module->gcov.objects = module->gcov.root->objects;
    module->has_counters = module->gcov.objects || module->gcov.refused;
    module->is_pending = false;
    if (module->is_executable)
        count_dropped(module->process, count_unlinked(module));
}

static size_t body_size(const struct shmprof_module *module) {
    struct shmprof_packer measure = {NULL, 0, 0, NULL};
    if (module->gcov.objects && is_known(module->gcov.objects))
        shmprof_gcov_body(module, &measure);
    return measure.size;
}

/* For a pending module this is a guess. If it is too low, the module asks for a larger region. */
size_t shmprof_gcov_body_bound(const struct shmprof_module *module) {
    return module->is_pending ? 4 * module->bytes + 65536 : body_size(module);
}

size_t shmprof_gcov_sites(const struct shmprof_module *module) {
    const struct shmprof_span *sites = &module->gcov.sites;
    return sites->start < sites->end ? span_bytes(sites) / sizeof(struct shmprof_gcov_site) : 0;
}

static bool is_in_order(const struct shmprof_module *module) {
    bool in_order = module->gcov.sites.start <= module->gcov.sites.end;
    for_each_span (span, module)
        in_order &= span->start < span->end;
    return in_order;
}

int shmprof_gcov_check(struct shmprof_module *module) {
    if (module->gcov.body_size)
        return 0;
    if (module->gcov.refused && is_clangs(module->gcov.refused) && !module->gcov.refused->path)
        return shmprof_fail(module->process, -ENOMEM,
                            "there was no address space to describe the counters of %s: raise the "
                            "limit",
                            module->path);
    if (module->gcov.refused && is_clangs(module->gcov.refused))
        return shmprof_fail(module->process, -EPROTONOSUPPORT,
                            "in %s, clang has given %s a gcov version other than 408* and B11*: "
                            "remove -coverage-version from its flags, or upgrade shmprof",
                            module->path, module->gcov.refused->path);
    if (module->gcov.refused)
        return shmprof_fail(
            module->process, -EPROTONOSUPPORT,
            "in %s, the object for %s is from another release of GCC (%lu) than the libgcov "
            "that it was linked with: use one release to compile and link",
            module->path, module->gcov.refused->path, major_of(module->gcov.refused));
    if (!is_known(module->gcov.objects))
        return shmprof_fail(module->process, -EPROTONOSUPPORT,
                            "%s was built by GCC %lu, and this libshmprof knows %lu to %lu: "
                            "upgrade shmprof, or build with one of those",
                            module->path, major_of(module->gcov.objects), (uint64_t)OLDEST_GCC,
                            (uint64_t)NEWEST_GCC);
    for_each_object (object, module)
        if (!is_in_order(module) ||
            !pack_arrays_of(module, object, &(struct shmprof_packer){NULL, 0, 0, NULL}))
            return shmprof_fail(module->process, -ENOEXEC,
                                "in %s, the counters for %s lie among other data: compile and link "
                                "every instrumented object with `shmprof cc`",
                                module->path, object->path);
    module->gcov.body_size = body_size(module);
    return 0;
}

/* The linker leaves gaps between arrays, so only the objects know where a site starts. */
void shmprof_gcov_visit_sites(struct shmprof_module *module,
                              void (*visit)(struct shmprof_module *, struct shmprof_gcov_site *)) {
    if (!module->table.sites || !module->gcov.objects || !is_known(module->gcov.objects))
        return;
    for_each_object (object, module) {
        for (struct walk walk = {.object = object}; next_array(&walk);) {
            uint64_t *word = walk.array->counters, *end = word + walk.array->length;
            bool is_ours = word >= module->gcov.sites.start && end <= module->gcov.sites.end;
            for (; SPAN_OF[walk.kind] == SITES && is_ours && word < end; word += SITE_WORDS)
                visit(module, (struct shmprof_gcov_site *)word);
        }
    }
}

/* libgcov reads `objects` with plain loads, so these two stores have no acquiring counterpart. */
void shmprof_gcov_hide(struct shmprof_module *module) {
    module->gcov.root_flags = module->gcov.root->flags;
    store_release(&module->gcov.root->objects, NULL);
}

void shmprof_gcov_show(struct shmprof_module *module) {
    module->gcov.root->flags = module->gcov.root_flags & ~SHMPROF_GCOV_DUMPED;
    store_release(&module->gcov.root->objects, module->gcov.objects);
}
