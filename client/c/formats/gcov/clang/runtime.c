/* A wrapper around the gcov runtime of clang.
 *
 * Each object gives the runtime a function that writes its file, and one that zeroes its counters.
 * The runtime gets ours in their place, so every dump, reset, fork, exec and exit comes through
 * here. While a region holds the counters, both do nothing. */
#include "core/holder.h"
#include "core/process.h"
#include "formats/gcov/clang/describe.h"
#include "formats/gcov/gcov.h"

HIDDEN void __real_llvm_gcov_init(void (*write)(void), void (*reset)(void));

/* In the order of their constructors, in which the runtime would call them. */
static struct unit {
    struct unit *next;
    void (*write)(void), (*reset)(void);
} *units, **end_of_units = &units;

static bool is_ending;

/* Prepares the counters for the stock runtime, or returns false if a region holds them. */
static bool hand_to_stock(struct shmprof_module *module) {
    enum shmprof_holder holder = shmprof_hold_for_stock(module);
    if (holder == HELD_BY_NOBODY && module->place.origin)
        shmprof_under_lock(module, shmprof_settle_for_stock);
    return holder != HELD_BY_REGION;
}

/* A write adds the old file to the counters. After the last one they stay with the stock writer,
 * since an attach would report them again. */
static void write_files(void) {
    struct shmprof_module *module = &shmprof_gcc_module;
    if (!hand_to_stock(module))
        return;
    uint64_t before = shmprof_gcov_sum_of_arcs(module);
    for (const struct unit *unit = units; unit; unit = unit->next)
        unit->write();
    if (before != shmprof_gcov_sum_of_arcs(module))
        set_bits(&module->flags, SHMPROF_ENTRY_MERGED);
    if (!is_ending)
        shmprof_release_from_stock(module);
}

static void reset_counters(void) {
    struct shmprof_module *module = &shmprof_gcc_module;
    if (!hand_to_stock(module))
        return;
    for (const struct unit *unit = units; unit; unit = unit->next)
        unit->reset();
    if (module->at_fork)
        shmprof_under_lock(module, shmprof_follow_reset);
    else
        shmprof_follow_reset(module);
    shmprof_release_from_stock(module);
}

HIDDEN void __wrap_llvm_gcov_init(void (*write)(void), void (*reset)(void)) {
    struct unit *unit = shmprof_gcov_allocate(sizeof *unit);
    if (!unit || !shmprof_gcov_describe(write)) {
        shmprof_gcov_give_up();
        __real_llvm_gcov_init(write, reset);
        return;
    }
    if (!units)
        __real_llvm_gcov_init(write_files, reset_counters);
    *unit = (struct unit){NULL, write, reset};
    *end_of_units = unit;
    end_of_units = &unit->next;
}

static void on_ending(void) {
    is_ending = true;
}

/* The runtime writes its files in a destructor of priority 100, which runs after this one. */
static void (*const destructor)(void)
    __attribute__((section(".fini_array.00101"), used)) = on_ending;
