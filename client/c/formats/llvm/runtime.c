/* Wrappers around the stock LLVM profile runtime. Their loads of `holder` pair with hold_if_free
 * and shmprof_release_from_region.
 *
 * The link wraps the runtime's entry points. While a region holds the counts, writing a file would
 * report them twice (and under %m add the file to them), and a reset would erase them, so both do
 * nothing. Otherwise the runtime behaves as it does without us.
 *
 * Every reference is weak, so that a host with no instrumented code can link the library too. */
#include <stdlib.h>

#include "core/holder.h"
#include "core/process.h"
#include "formats/llvm/tail.h"
#include "formats/llvm/values.h"

#define DECLARE(type, name)                                                                        \
    extern type __start___llvm_prf_##name[] WEAK, __stop___llvm_prf_##name[] WEAK
#define BOUNDS(name) __start___llvm_prf_##name, __stop___llvm_prf_##name

DECLARE(uint64_t, cnts);
DECLARE(uint64_t, bits);
DECLARE(char, data);
DECLARE(char, names);
DECLARE(char, vals);
DECLARE(char, vtab);
DECLARE(char, vns);
extern const uint64_t __llvm_profile_raw_version WEAK;
extern const char __llvm_profile_filename[] WEAK;

WEAK void __llvm_profile_initialize_file(void);
WEAK int __llvm_profile_is_continuous_mode_enabled(void);
WEAK void lprofSetupValueProfiler(void);
WEAK void __llvm_write_custom_profile(void);
__attribute__((weak)) int __real___llvm_profile_write_file(void);
__attribute__((weak)) int __real___llvm_profile_dump(void);
__attribute__((weak)) int __real___llvm_profile_write_buffer(char *buffer);
__attribute__((weak)) void __real___llvm_profile_reset_counters(void);
__attribute__((weak)) void __real___llvm_profile_set_filename(const char *pattern);
__attribute__((weak)) int __real___llvm_profile_merge_from_buffer(const char *data, uint64_t size);

static char path[SHMPROF_PATH_SIZE];

/* formats/gcov/linked/module.c replaces this. Were it left undefined, gold would give it the load
 * address. */
WEAK struct shmprof_module shmprof_gcc_module;

struct shmprof_module shmprof_self = {
    .self = &shmprof_self,
    .format = FORMAT_LLVM,
    .spans = {{BOUNDS(cnts), "counters", RULE_SUM, 0}, {BOUNDS(bits), "bitmap", RULE_OR, 0}},
    .path = path,
    .gcc_module = &shmprof_gcc_module,
    .llvm = {.records = {BOUNDS(data)},
             .names = {BOUNDS(names)},
             .vtables = {BOUNDS(vtab)},
             .vtable_names = {BOUNDS(vns)},
             .sites = {BOUNDS(vals)},
             .version = &__llvm_profile_raw_version,
             .file_pattern = __llvm_profile_filename,
             .since_llvm_21 = (uintptr_t)__llvm_write_custom_profile},
    .linked = &shmprof_linked_record,
    .own_threads = &shmprof_threads,
};

/* Records why this module's counts are no longer exact. */
static void flag(uint32_t reason) {
    set_bits(&shmprof_self.flags, reason);
    struct shmprof_process *process;
    if (load_acquire(&shmprof_self.holder) != HELD_BY_REGION || !(process = shmprof_process_get()))
        return;
    shmprof_lock(process);
    if (shmprof_self.place.entry)
        set_bits(&shmprof_self.place.entry->flags, reason);
    shmprof_unlock(process);
    shmprof_process_put();
}

static void follow_continuous_mode(void) {
    shmprof_self.llvm.continuous = __llvm_profile_is_continuous_mode_enabled();
    if (shmprof_self.llvm.continuous)
        flag(SHMPROF_ENTRY_DIVERTED);
}

/* This creates or truncates the file, so a program that attached at startup puts it off. */
static void name_the_file(void) {
    static bool named;
    if (!named) {
        named = true;
        __llvm_profile_initialize_file();
        follow_continuous_mode();
    }
}

/* Prepares the counters for the stock runtime, or returns false if a region holds them. */
static bool hand_to_stock(void) {
    enum shmprof_holder holder = shmprof_hold_for_stock(&shmprof_self);
    if (holder != HELD_BY_NOBODY)
        return holder == HELD_BY_STOCK_WRITER;
    if (shmprof_self.place.origin)
        shmprof_under_lock(&shmprof_self, shmprof_settle_for_stock);
    shmprof_llvm_export_values();
    name_the_file();
    return true;
}

static int write_unless_attached(int (*write)(void)) {
    if (!hand_to_stock())
        return 0;
    int result = write();
    shmprof_release_from_stock(&shmprof_self);
    return result;
}

HIDDEN int __wrap___llvm_profile_write_file(void) {
    return write_unless_attached(__real___llvm_profile_write_file);
}

HIDDEN int __wrap___llvm_profile_dump(void) {
    return write_unless_attached(__real___llvm_profile_dump);
}

/* The program asks for a copy, so the counters stay with whoever holds them. */
HIDDEN int __wrap___llvm_profile_write_buffer(char *buffer) {
    if (shmprof_self.area && shmprof_hold_for_stock(&shmprof_self) == HELD_BY_NOBODY)
        shmprof_release_from_stock(&shmprof_self);
    return __real___llvm_profile_write_buffer(buffer);
}

HIDDEN void __wrap___llvm_profile_reset_counters(void) {
    if (!hand_to_stock())
        return;
    __real___llvm_profile_reset_counters();
    if (shmprof_self.at_fork)
        shmprof_under_lock(&shmprof_self, shmprof_follow_reset);
    else
        shmprof_follow_reset(&shmprof_self);
    shmprof_release_from_stock(&shmprof_self);
}

HIDDEN int __wrap___llvm_profile_merge_from_buffer(const char *data, uint64_t size) {
    flag(SHMPROF_ENTRY_MERGED);
    return __real___llvm_profile_merge_from_buffer(data, size);
}

HIDDEN void __wrap___llvm_profile_set_filename(const char *pattern) {
    __real___llvm_profile_set_filename(pattern);
    follow_continuous_mode();
}

/* The counters stay with the stock writer: an attach after this would report them again. */
static void write_at_exit(void) {
    if (hand_to_stock())
        __real___llvm_profile_write_file();
}

HIDDEN int __wrap___llvm_profile_register_write_file_atexit(void) {
    static bool registered;
    if (registered)
        return 0;
    registered = true;
    lprofSetupValueProfiler();
    return atexit(write_at_exit);
}

HIDDEN void __wrap___llvm_profile_initialize(void) {
    if (load_acquire(&shmprof_self.holder) != HELD_BY_REGION)
        name_the_file();
    if (!__llvm_profile_is_continuous_mode_enabled())
        __wrap___llvm_profile_register_write_file_atexit();
}
