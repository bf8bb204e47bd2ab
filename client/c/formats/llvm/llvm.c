#include "formats/llvm/llvm.h"

#include "core/log.h"
#include "core/text.h"

#define VERSION_MASK UINT64_C(0xffffffff)
#define VARIANT(bit) (UINT64_C(1) << (bit))
#define VARIANT_IR VARIANT(56)
#define VARIANT_BYTES VARIANT(60)
#define VARIANT_TEMPORAL VARIANT(63)
/* Bits 55 to 61: loop entries, IR, context-sensitive, entry first, debug-info correlation, single
 * bytes and entry only. */
#define KNOWN_VARIANTS ((VARIANT(62) - VARIANT(55)) | VARIANT_TEMPORAL)

#define MAX_RECORD_WORDS 9
#define VTABLE_WORDS 3 /* a name's hash, an address and a size */

/* A function's record, by raw version: its length and its two absolute addresses, in words. */
static const struct record_layout {
    uint32_t raw_version, words, function, sites;
} LAYOUTS[] = {{8, 6, 3, 4}, {9, 8, 4, 5}, {10, 8, 4, 5}, {11, 9, 5, 6}};

static uint64_t version_of(const struct shmprof_module *module) {
    return module->llvm.version ? *module->llvm.version : 0;
}

static const struct record_layout *layout_of(const struct shmprof_module *module) {
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS; i++)
        if (LAYOUTS[i].raw_version == (version_of(module) & VERSION_MASK))
            return &LAYOUTS[i];
    return NULL;
}

static size_t size_of(const struct shmprof_section *section) {
    return distance(section->start, section->end);
}

bool shmprof_llvm_wants_continuous(const struct shmprof_module *module) {
    const char *pattern = shmprof_getenv("LLVM_PROFILE_FILE");
    for (pattern = pattern ? pattern : module->llvm.file_pattern; pattern && *pattern; pattern++)
        if (pattern[0] == '%' && pattern[1] == 'c')
            return true;
    return false;
}

bool shmprof_llvm_derives_lines(const struct shmprof_module *module) {
    return module->llvm.version && !(version_of(module) & (VARIANT_IR | VARIANT_BYTES));
}

bool shmprof_llvm_is_temporal(const struct shmprof_module *module) {
    return version_of(module) & VARIANT_TEMPORAL;
}

size_t shmprof_llvm_sites_word(const struct shmprof_module *module) {
    return layout_of(module) ? layout_of(module)->sites : 0;
}

size_t shmprof_llvm_sites(const struct shmprof_module *module) {
    return layout_of(module) ? size_of(&module->llvm.sites) / sizeof(void *) : 0;
}

/* The target id is the same in every run and at every load, and costs little to compute. A reader
 * notices if two modules of a process get the same one. */
void shmprof_llvm_prepare(struct shmprof_module *module) {
    const struct shmprof_llvm *llvm = &module->llvm;
    if (version_of(module) & VARIANT_BYTES)
        module->spans[0].rule = RULE_AND;
    uint64_t hash[2] = {size_of(&llvm->records), module->end - module->start};
    struct shmprof_packer digest = {NULL, 0, 0, hash};
    shmprof_pack_raw(&digest, module->build_id, module->build_id_size);
    shmprof_pack_raw(&digest, llvm->names.start, smaller(size_of(&llvm->names), 1024));
    module->target_id = hash[1] >> SHMPROF_TARGET_SHIFT | SHMPROF_TARGET_OTHER;
}

int shmprof_llvm_check(struct shmprof_module *module) {
    const struct shmprof_process *process = module->process;
    const struct shmprof_llvm *llvm = &module->llvm;
    if (!llvm->version)
        return shmprof_fail(process, -ENOEXEC,
                            "%s has counters but no profile runtime: pass the profile flags when "
                            "linking too",
                            module->path);
    if (llvm->continuous)
        return shmprof_fail(process, -ENOTSUP,
                            "%s is in continuous mode, which counts in a file: remove %s from "
                            "LLVM_PROFILE_FILE or from its profile flags",
                            module->path, "%c");
    if (!layout_of(module))
        return shmprof_fail(process, -EPROTONOSUPPORT,
                            "%s has raw profile version %lu, and this libshmprof knows 8 to 11: "
                            "upgrade shmprof, or build with a compiler that it supports",
                            module->path, *llvm->version & VERSION_MASK);
    if (*llvm->version & ~(VERSION_MASK | KNOWN_VARIANTS))
        return shmprof_fail(process, -ENOTSUP,
                            "%s has a kind of counter that this libshmprof does not know: upgrade "
                            "shmprof, or build it with plain coverage or PGO flags",
                            module->path);
    /* Nothing else would tell two such builds apart, or lead to the binary that describes them. */
    if (!size_of(&llvm->records) && !module->build_id_size)
        return shmprof_fail(process, -ENOEXEC,
                            "%s is built for correlation and has no build id: link it with "
                            "-Wl,--build-id",
                            module->path);
    return 0;
}

/* From the module's start, or 0 for an address in another module. */
static uint64_t offset_of(const struct shmprof_module *module, uint64_t address) {
    return address >= module->start && address < module->end ? address - module->start : 0;
}

/* Absolute addresses would make the manifest differ in every run, so they become offsets. The
 * pointer to a function's sites becomes the number of its first site, counted from 1. */
static void pack_record(const struct shmprof_module *module, const char *record,
                        struct shmprof_packer *packer, const struct record_layout *layout) {
    uint64_t words[MAX_RECORD_WORDS];
    copy_bytes(words, record, layout->words * sizeof *words);
    words[layout->function] = offset_of(module, words[layout->function]);
    uint64_t site = (words[layout->sites] - (uintptr_t)module->llvm.sites.start) / sizeof(void *);
    words[layout->sites] = site < module->table.sites ? site + 1 : 0;
    shmprof_pack_raw(packer, words, layout->words * sizeof *words);
}

static void pack_records(const struct shmprof_module *module, struct shmprof_packer *packer) {
    const struct record_layout *layout = layout_of(module);
    const struct shmprof_section *records = &module->llvm.records;
    size_t each = layout->words * sizeof(uint64_t), size = size_of(records) / each * each;
    shmprof_pack_bytes_head(packer, size);
    if (only_measures(packer))
        packer->size += size;
    else
        for (size_t at = 0; at < size; at += each)
            pack_record(module, records->start + at, packer, layout);
}

static void pack_vtables(const struct shmprof_module *module, struct shmprof_packer *packer) {
    uint64_t words[VTABLE_WORDS];
    size_t size = size_of(&module->llvm.vtables) / sizeof words * sizeof words;
    shmprof_pack_bytes_head(packer, size);
    for (size_t at = 0; at < size; at += sizeof words) {
        copy_bytes(words, module->llvm.vtables.start + at, sizeof words);
        words[1] = offset_of(module, words[1]);
        shmprof_pack_raw(packer, words, sizeof words);
    }
}

/* The distance from the records to a span. The records' relative pointers are based on it. */
static uint64_t delta_to(const struct shmprof_module *module, const struct shmprof_span *span) {
    const struct shmprof_section *records = &module->llvm.records;
    return size_of(records) && span_bytes(span) ? distance(records->start, span->start) : 0;
}

void shmprof_llvm_body(const struct shmprof_module *module, struct shmprof_packer *packer) {
    const struct shmprof_llvm *llvm = &module->llvm;
    shmprof_pack_map(packer, 8);
    shmprof_pack_word(packer, "since_llvm_21");
    shmprof_pack_number(packer, llvm->since_llvm_21 != 0);
    shmprof_pack_word(packer, "raw_version");
    shmprof_pack_number(packer, *llvm->version);
    shmprof_pack_word(packer, "counters_delta");
    shmprof_pack_number(packer, delta_to(module, &module->spans[0]));
    shmprof_pack_word(packer, "bitmap_delta");
    shmprof_pack_number(packer, delta_to(module, &module->spans[1]));
    shmprof_pack_word(packer, "names");
    shmprof_pack_bytes(packer, llvm->names.start, size_of(&llvm->names));
    shmprof_pack_word(packer, "records");
    pack_records(module, packer);
    shmprof_pack_word(packer, "vtable_names");
    shmprof_pack_bytes(packer, llvm->vtable_names.start, size_of(&llvm->vtable_names));
    shmprof_pack_word(packer, "vtables");
    pack_vtables(module, packer);
}

size_t shmprof_llvm_body_bound(const struct shmprof_module *module) {
    const struct shmprof_llvm *llvm = &module->llvm;
    return size_of(&llvm->records) + size_of(&llvm->names) + size_of(&llvm->vtables) +
           size_of(&llvm->vtable_names);
}
