#include "gauge.h"

#include <pthread.h>
#include <time.h>

#include "capi.h"
#include "core/descriptor.h"
#include "core/process.h"
#include "core/text.h"
#include "formats/dynamic/level.h"

#define START_FIELD 22 /* of /proc/self/stat */

bool shmprof_gauges_are_inherited;

static struct shmprof_gauge *gauges;
static uint64_t holder;

static uint64_t now(void) {
    struct timespec time = {0, 0};
    clock_gettime(CLOCK_REALTIME, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Returns 0 if that is not known. The second field is the program's name, and ends with the line's
 * last parenthesis. */
static uint64_t start_in_ticks(void) {
    char text[1024];
    long fd = sys(openat, AT_FDCWD, "/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    long size = sys(read, fd, text, sizeof text), at = size;
    sys_close((int)fd);
    while (at > 0 && text[at - 1] != ')')
        at--;
    uint64_t ticks = 0;
    for (int field = 2; at > 0 && at < size && field <= START_FIELD; at++)
        if (text[at] == ' ')
            field++;
        else if (field == START_FIELD)
            ticks = ticks * 10 + (uint64_t)(text[at] - '0');
    return ticks;
}

static void find_holder(void) {
    holder = start_in_ticks() << SHMPROF_HOLDER_PID_BITS | (uint64_t)sys(getpid, 0);
}

static bool keeps(const struct shmprof_module *module, const char *segment) {
    return shmprof_equal(module->dynamic.segment, segment);
}

/* Merges the row's own value into what it has of ended processes. */
static void retire(const struct shmprof_module *module, struct shmprof_level_row *row) {
    bool is_better = keeps(module, "=min")   ? row->value <= row->ended_value
                     : keeps(module, "=max") ? row->value >= row->ended_value
                                             : row->time > row->ended_time;
    bool is_extreme = keeps(module, "=min") || keeps(module, "=max");
    if (keeps(module, "=sum")) {
        row->ended_value += row->value;
    } else if (is_better || !row->ended || (is_extreme && __builtin_isnan(row->ended_value))) {
        row->ended_value = row->value;
        row->ended_time = row->time;
    }
    row->ended++;
}

/* In a seat, the entry has the row of an earlier child. One store publishes the next row, so
 * neither a reader nor a kill can find that child's value twice or miss it. */
static void take_row(struct shmprof_gauge *gauge) {
    const struct shmprof_module *module = gauge->module;
    struct shmprof_level *level = (struct shmprof_level *)module->spans[0].start;
    struct shmprof_level_row row = {0};
    uint64_t turn = 1;
    if (module->place.entry) {
        row = *latest_row(level);
        turn += level->turn;
    }
    if (row.holder)
        retire(module, &row);
    row.holder = holder;
    row.value = gauge->value = 0;
    row.time = keeps(module, "=last") || keeps(module, "=none") ? 0 : now();
    level->rows[turn % SHMPROF_LEVEL_ROWS] = row;
    store_release(&level->turn, turn); /* pairs with LevelReader._rows */
}

static void take_rows(struct shmprof_gauge *first, const struct shmprof_gauge *end) {
    struct shmprof_process *process = shmprof_self.process;
    shmprof_lock(process);
    if (process->region.header)
        level_hold(shmprof_kept_fd(&process->region.file), holder);
    for (struct shmprof_gauge *gauge = first; gauge != end; gauge = gauge->next)
        take_row(gauge);
    shmprof_unlock(process);
}

void shmprof_gauges_start_again(void) {
    shmprof_gauges_are_inherited = false;
    find_holder();
    take_rows(gauges, NULL);
}

static void after_fork_in_child(void) {
    shmprof_gauges_are_inherited = true;
}

struct shmprof_gauge *shmprof_gauge_of(struct shmprof_module *module) {
    gauges_note_use();
    for (struct shmprof_gauge *gauge = gauges; gauge; gauge = gauge->next)
        if (gauge->module == module)
            return gauge;
    if (!holder && pthread_atfork(NULL, NULL, after_fork_in_child) != 0)
        return NULL;
    if (!holder)
        find_holder();
    struct shmprof_gauge *made = PyMem_Calloc(1, sizeof *made);
    if (!made)
        return NULL;
    *made = (struct shmprof_gauge){module, 0, gauges};
    gauges = made;
    take_rows(made, made->next);
    return made;
}

static void publish(const struct shmprof_gauge *gauge, uint64_t time) {
    struct shmprof_level_row *row =
        latest_row((struct shmprof_level *)gauge->module->spans[0].start);
    __atomic_store(&row->value, &gauge->value, __ATOMIC_RELAXED);
    store_release(&row->time, time);
}

/* Another thread or a signal handler may be moving the module, which it does under the lock. If
 * one is, or has done so meanwhile, the value may have gone to the wrong page or row. */
void shmprof_gauge_set(struct shmprof_gauge *gauge, double value) {
    struct shmprof_module *module = gauge->module;
    const struct shmprof_entry *entry = load_acquire(&module->place.entry);
    uint64_t time = now();
    gauge->value = value;
    publish(gauge, time);
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* pairs with the taking of the lock */
    if (!load_acquire(&module->process->lock) && load_relaxed(&module->place.entry) == entry)
        return;
    shmprof_lock(module->process);
    publish(gauge, time);
    shmprof_unlock(module->process);
}
