#include "formats/format.h"

#include "core/log.h"
#include "formats/gcov/gcov.h"
#include "formats/llvm/llvm.h"

#define MAX_BUILD_ID 64
#define MANIFEST_OVERHEAD 1024

static size_t dynamic_sites(const struct shmprof_module *module) {
    return module->dynamic.sites;
}

static size_t dynamic_body_bound(const struct shmprof_module *module) {
    return module->dynamic.body_size;
}

static void dynamic_body(const struct shmprof_module *module, struct shmprof_packer *packer) {
    shmprof_pack_raw(packer, module->dynamic.body, module->dynamic.body_size);
}

static int refuse_unknown(struct shmprof_module *module) {
    return shmprof_fail(module->process, -EPROTONOSUPPORT,
                        "%s has a kind of counter that this libshmprof does not know: link all "
                        "modules with the same shmprof",
                        module->path);
}

/* What differs between formats. format.h says what each member is for. A NULL stands for "nothing
 * to do" or "no", and a NULL name for the one that the module carries. */
static const struct format {
    const char *name;
    bool has_targets;
    void (*prepare)(struct shmprof_module *);
    size_t (*sites)(const struct shmprof_module *);
    int (*check)(struct shmprof_module *);
    bool (*derives_lines)(const struct shmprof_module *);
    bool (*has_ordinals)(const struct shmprof_module *);
    size_t (*body_bound)(const struct shmprof_module *);
    void (*body)(const struct shmprof_module *, struct shmprof_packer *);
} FORMATS[] = {
    [FORMAT_LLVM] = {.name = "llvm",
                     .has_targets = true,
                     .prepare = shmprof_llvm_prepare,
                     .sites = shmprof_llvm_sites,
                     .check = shmprof_llvm_check,
                     .derives_lines = shmprof_llvm_derives_lines,
                     .has_ordinals = shmprof_llvm_is_temporal,
                     .body_bound = shmprof_llvm_body_bound,
                     .body = shmprof_llvm_body},
    [FORMAT_GCOV] = {.name = "gcov",
                     .sites = shmprof_gcov_sites,
                     .check = shmprof_gcov_check,
                     .body_bound = shmprof_gcov_body_bound,
                     .body = shmprof_gcov_body},
    [FORMAT_DYNAMIC] = {.sites = dynamic_sites,
                        .body_bound = dynamic_body_bound,
                        .body = dynamic_body},
};

/* A copy from a later release can bring a format that this one does not know. */
static const struct format *format_of(const struct shmprof_module *module) {
    static const struct format UNKNOWN = {.check = refuse_unknown};
    return module->format < sizeof FORMATS / sizeof *FORMATS ? &FORMATS[module->format] : &UNKNOWN;
}

#define ASK(member, module) (format_of(module)->member ? format_of(module)->member(module) : 0)

void shmprof_format_prepare(struct shmprof_module *module) {
    if (format_of(module)->prepare)
        format_of(module)->prepare(module);
    module->bytes = 0;
    for_each_span (span, module) {
        span->first = module->bytes / sizeof(uint64_t);
        module->bytes += span_bytes(span);
    }
    module->has_counters = module->bytes && !module->is_pending;
}

size_t shmprof_format_sites(const struct shmprof_module *module) {
    return ASK(sites, module);
}

int shmprof_format_check(struct shmprof_module *module) {
    int result = ASK(check, module);
    if (result < 0)
        return result;
    /* A page that the counters do not fill also holds other data, which must stay private. */
    if (!fills_pages(module))
        return shmprof_fail(module->process, -ENOEXEC,
                            "the counters of %s are not padded to whole pages: link it with "
                            "`shmprof cc`, or put `shmprof flags libs` last",
                            module->path);
    if (module->table.sites && !module->table.slots)
        return shmprof_fail(module->process, -ENOMEM,
                            "there was no address space for the value table of %s: raise the "
                            "limit, or lower SHMPROF_VALUES",
                            module->path);
    return 0;
}

bool shmprof_format_derives_lines(const struct shmprof_module *module) {
    return ASK(derives_lines, module);
}

bool shmprof_format_may_race(const struct shmprof_module *module) {
    return module->linked && !is_exact_under_threads(module) && module->spans[0].rule == RULE_SUM;
}

/* A tool that removes the map's section leaves the record as it is, but the module ends sooner. */
static const struct shmprof_linked_map *map_of(const struct shmprof_module *module) {
    if (!module->linked || module->linked->version < 2 || module->format > FORMAT_GCOV)
        return NULL;
    const struct shmprof_linked_map *map = &module->linked->maps[module->format];
    uintptr_t end = (uintptr_t)module->linked + (uintptr_t)map->distance + map->size;
    return map->size && end <= module->end ? map : NULL;
}

size_t shmprof_format_manifest_bound(const struct shmprof_module *module) {
    return MANIFEST_OVERHEAD + ASK(body_bound, module) +
           (map_of(module) ? map_of(module)->size : 0);
}

/* A body is a msgpack map whose first byte counts its fields. The build's map is one more. */
static void pack_body(const struct shmprof_module *module, struct shmprof_packer *packer) {
    const struct shmprof_linked_map *map = map_of(module);
    size_t start = packer->size;
    format_of(module)->body(module, packer);
    if (!map)
        return;
    if (start < packer->capacity)
        packer->buffer[start]++;
    shmprof_pack_word(packer, "map");
    shmprof_pack_bytes_head(packer, map->size);
    /* The digest stands for the map in a key, so the attach of a known build reads none of it. */
    if (packer->lanes) {
        shmprof_pack_raw(packer, map->digest, sizeof map->digest);
        packer->size += map->size - sizeof map->digest;
    } else {
        shmprof_pack_raw(packer, (const char *)module->linked + map->distance, map->size);
    }
}

static void pack_layout(const struct shmprof_module *module, struct shmprof_packer *packer) {
    static const char RULES[][6] = {
        [RULE_SUM] = "sum", [RULE_OR] = "or", [RULE_AND] = "and", [RULE_FIRST] = "first"};
    uint8_t spans = 0;
    for_each_span (span, module)
        spans++;
    shmprof_pack_word(packer, "segments");
    shmprof_pack_map(packer, spans);
    for_each_span (span, module) {
        shmprof_pack_word(packer, span->segment);
        shmprof_pack_word(packer, RULES[span->rule]);
    }
    shmprof_pack_word(packer, "runs");
    shmprof_pack_array(packer, spans);
    for_each_span (span, module) {
        shmprof_pack_array(packer, 3);
        shmprof_pack_number(packer, span->first);
        shmprof_pack_number(packer, span_words(span));
        shmprof_pack_word(packer, span->segment);
    }
    shmprof_pack_word(packer, "sites");
    shmprof_pack_number(packer, module->table.sites);
    shmprof_pack_word(packer, "targets");
    shmprof_pack_truth(packer, format_of(module)->has_targets);
    shmprof_pack_word(packer, "ordinals");
    shmprof_pack_truth(packer, ASK(has_ordinals, module));
}

void shmprof_format_manifest(const struct shmprof_module *module, struct shmprof_packer *packer) {
    const struct format *format = format_of(module);
    shmprof_pack_map(packer, 9);
    shmprof_pack_word(packer, "version");
    shmprof_pack_number(packer, SHMPROF_MANIFEST_VERSION);
    shmprof_pack_word(packer, "format");
    shmprof_pack_word(packer, format->name ? format->name : module->dynamic.format);
    shmprof_pack_word(packer, "build_id");
    shmprof_pack_bytes(packer, module->build_id,
                       module->build_id_size <= MAX_BUILD_ID ? module->build_id_size : 0);
    pack_layout(module, packer);

    struct shmprof_packer measure = {NULL, 0, 0, NULL};
    pack_body(module, &measure);
    shmprof_pack_word(packer, "body");
    shmprof_pack_bytes_head(packer, measure.size);
    pack_body(module, packer);
}

const struct shmprof_claim *shmprof_format_known_claim(const struct shmprof_module *module) {
    if (map_of(module))
        return module->has_mapped_claim ? &module->mapped_claim : NULL;
    return module->has_claim ? &module->claim : NULL;
}

/* The ELF build id alone would not do as a key: it can be absent, or set by hand. */
const struct shmprof_claim *shmprof_format_claim(struct shmprof_module *module) {
    struct shmprof_claim *claim = map_of(module) ? &module->mapped_claim : &module->claim;
    if (!shmprof_format_known_claim(module)) {
        uint64_t lanes[2] = {0, 0};
        struct shmprof_packer digest = {NULL, 0, 0, lanes};
        shmprof_format_manifest(module, &digest);
        copy_bytes(claim->key, lanes, sizeof lanes);
        claim->manifest_size = digest.size;
        *(map_of(module) ? &module->has_mapped_claim : &module->has_claim) = true;
    }
    return claim;
}
