#include "llvm.h"

#include "log.h"
#include "text.h"

#define VERSION_MASK UINT64_C(0xffffffff)
#define VARIANT_IR (UINT64_C(1) << 56)
/* Loop entries, IR and entry-first: the variants whose words are all plain sums. */
#define SUMMED_VARIANTS (UINT64_C(1) << 55 | VARIANT_IR | UINT64_C(1) << 58)

#define MAX_RECORD_WORDS 8
#define MAX_BUILD_ID 64
#define MANIFEST_OVERHEAD 512

/* A function's record, by raw version: its length and its two absolute addresses, in words. */
static const struct record_layout {
    uint32_t raw_version, words, function, values;
} LAYOUTS[] = {{8, 6, 3, 4}, {9, 8, 4, 5}, {10, 8, 4, 5}};

static const struct record_layout *layout_of(const struct shmprof_module *module) {
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS; i++)
        if (LAYOUTS[i].raw_version == (*module->llvm.version & VERSION_MASK))
            return &LAYOUTS[i];
    return NULL;
}

static size_t distance(const void *from, const void *to) {
    return (uintptr_t)to - (uintptr_t)from;
}

bool shmprof_llvm_wants_continuous(const struct shmprof_module *module) {
    const char *pattern = shmprof_getenv("LLVM_PROFILE_FILE");
    for (pattern = pattern ? pattern : module->llvm.file_pattern; pattern && *pattern; pattern++)
        if (pattern[0] == '%' && pattern[1] == 'c')
            return true;
    return false;
}

bool shmprof_llvm_is_front_end(const struct shmprof_module *module) {
    return module->llvm.version && !(*module->llvm.version & VARIANT_IR);
}

int shmprof_llvm_check(const struct shmprof_module *module) {
    const struct shmprof_process *process = module->process;
    const struct shmprof_llvm *llvm = &module->llvm;
    if (!llvm->version)
        return shmprof_fail(process, -ENOEXEC,
                            "%s has counters but no profile runtime: pass the profile flags when "
                            "linking too",
                            module->path);
    /* A page that the counters do not fill also holds other data, which must stay private. */
    if (((uintptr_t)module->counters | (uintptr_t)module->counters_end) % process->page_size)
        return shmprof_fail(process, -ENOEXEC,
                            "the counters of %s are not padded to whole pages: link it with "
                            "`shmprof cc`, or put `shmprof flags libs` last",
                            module->path);
    if (llvm->continuous)
        return shmprof_fail(process, -ENOTSUP,
                            "%s is in continuous mode, which counts in a file: remove %s from "
                            "LLVM_PROFILE_FILE or from its profile flags",
                            module->path, "%c");
    if (!layout_of(module))
        return shmprof_fail(process, -EPROTONOSUPPORT,
                            "%s has raw profile version %lu, and this libshmprof knows 8 to 10: "
                            "upgrade shmprof, or build with clang 14 to 22",
                            module->path, *llvm->version & VERSION_MASK);
    if (*llvm->version & ~(VERSION_MASK | SUMMED_VARIANTS) || llvm->bitmap != llvm->bitmap_end ||
        llvm->records == llvm->records_end)
        return shmprof_fail(process, -ENOTSUP,
                            "%s uses MC/DC, single-byte, entry-only, temporal, context-sensitive "
                            "or correlated counters: build it with plain coverage or PGO flags",
                            module->path);
    return 0;
}

/* Copies a record without its addresses, so that every run gives the same manifest. The function's
 * becomes an offset in the module, or 0 if it lies in another. */
static void relative_record(const struct shmprof_module *module, const struct record_layout *layout,
                            const char *record, uint64_t *words) {
    copy_bytes(words, record, layout->words * sizeof *words);
    uint64_t function = words[layout->function];
    bool inside = function >= module->start && function < module->end;
    words[layout->function] = inside ? function - module->bias : 0;
    words[layout->values] = 0;
}

#define for_each_record(record, module, layout)                                                    \
    for (const char *record = (module)->llvm.records;                                              \
         distance(record, (module)->llvm.records_end) >= (layout)->words * sizeof(uint64_t);       \
         record += (layout)->words * sizeof(uint64_t))

static size_t build_id_size(const struct shmprof_module *module) {
    return module->build_id_size <= MAX_BUILD_ID ? module->build_id_size : 0;
}

static void pack_body(const struct shmprof_module *module, struct shmprof_packer *packer) {
    const struct shmprof_llvm *llvm = &module->llvm;
    const struct record_layout *layout = layout_of(module);
    size_t record_size = layout->words * sizeof(uint64_t);
    size_t records_size = distance(llvm->records, llvm->records_end) / record_size * record_size;

    shmprof_pack_map(packer, 5);
    shmprof_pack_word(packer, "since_llvm_21");
    shmprof_pack_number(packer, llvm->since_llvm_21 != 0);
    shmprof_pack_word(packer, "raw_version");
    shmprof_pack_number(packer, *llvm->version);
    shmprof_pack_word(packer, "counters_delta");
    shmprof_pack_number(packer, distance(llvm->records, module->counters));
    shmprof_pack_word(packer, "names");
    shmprof_pack_bytes(packer, llvm->names, distance(llvm->names, llvm->names_end));
    shmprof_pack_word(packer, "records");
    shmprof_pack_bytes_head(packer, records_size);
    if (!packer->capacity) {
        packer->size += records_size;
        return;
    }
    for_each_record (record, module, layout) {
        uint64_t words[MAX_RECORD_WORDS];
        relative_record(module, layout, record, words);
        shmprof_pack_raw(packer, words, record_size);
    }
}

void shmprof_llvm_manifest(const struct shmprof_module *module, struct shmprof_packer *packer) {
    shmprof_pack_map(packer, 6);
    shmprof_pack_word(packer, "version");
    shmprof_pack_number(packer, SHMPROF_MANIFEST_VERSION);
    shmprof_pack_word(packer, "format");
    shmprof_pack_word(packer, "llvm");
    shmprof_pack_word(packer, "build_id");
    shmprof_pack_bytes(packer, module->build_id, build_id_size(module));

    shmprof_pack_word(packer, "segments");
    shmprof_pack_map(packer, 1);
    shmprof_pack_word(packer, "counters");
    shmprof_pack_word(packer, "sum");
    shmprof_pack_word(packer, "runs");
    shmprof_pack_array(packer, 1);
    shmprof_pack_array(packer, 3);
    shmprof_pack_number(packer, 0);
    shmprof_pack_number(packer, module_words(module));
    shmprof_pack_word(packer, "counters");

    struct shmprof_packer measure = {NULL, 0, 0};
    pack_body(module, &measure);
    shmprof_pack_word(packer, "body");
    shmprof_pack_bytes_head(packer, measure.size);
    pack_body(module, packer);
}

size_t shmprof_llvm_manifest_bound(const struct shmprof_module *module) {
    const struct shmprof_llvm *llvm = &module->llvm;
    return MANIFEST_OVERHEAD + distance(llvm->records, llvm->records_end) +
           distance(llvm->names, llvm->names_end);
}

/* Two lanes, each step of which is a bijection. The key only has to tell one user's builds apart:
 * the daemon computes the hash that it trusts. */
static void mix(uint64_t lanes[2], uint64_t word) {
    lanes[0] = (lanes[0] ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    lanes[0] ^= lanes[0] >> 29;
    lanes[1] = (lanes[1] + lanes[0]) * UINT64_C(0xd6e8feb86659fd93);
    lanes[1] ^= lanes[1] >> 32;
}

static void mix_bytes(uint64_t lanes[2], const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        copy_bytes(&word, (const char *)bytes + at, smaller(8, size - at));
        mix(lanes, word);
    }
    mix(lanes, size);
}

/* The ELF build id alone would not do as a key: it can be absent, or set by hand. */
const struct shmprof_claim *shmprof_llvm_claim(struct shmprof_module *module) {
    if (module->has_claim)
        return &module->claim;
    const struct shmprof_llvm *llvm = &module->llvm;
    const struct record_layout *layout = layout_of(module);
    uint64_t lanes[2] = {SHMPROF_MANIFEST_VERSION, module_words(module)};
    mix(lanes, *llvm->version);
    mix(lanes, llvm->since_llvm_21 != 0);
    mix(lanes, distance(llvm->records, module->counters));
    mix_bytes(lanes, module->build_id, build_id_size(module));
    mix_bytes(lanes, llvm->names, distance(llvm->names, llvm->names_end));
    for_each_record (record, module, layout) {
        uint64_t words[MAX_RECORD_WORDS];
        relative_record(module, layout, record, words);
        for (size_t i = 0; i < layout->words; i++)
            mix(lanes, words[i]);
    }
    copy_bytes(module->claim.key, lanes, sizeof lanes);

    struct shmprof_packer measure = {NULL, 0, 0};
    shmprof_llvm_manifest(module, &measure);
    module->claim.manifest_size = measure.size;
    module->has_claim = true;
    return &module->claim;
}
