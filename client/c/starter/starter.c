/* A new thread inherits its creator's GS base. So the creator switches to the new lane during the
 * call, with signals blocked, and the thread is in its own lane from its first instruction.
 *
 * A thread runs instrumented code until its very end, in destructors and in an allocator. So its
 * lane is reused only once the kernel reports its death, through a robust mutex that the thread
 * holds all its life. */
#include "starter.h"

#include "core/fork.h"
#include "core/lanes.h"
#include "core/process.h"
#include "core/threads.h"

/* How long a new lane waits for the lock. Another library's fork handler can block a fork while it
 * holds the lock, and a named loss is then better than a hang. */
#define LOCK_WAIT_MS 5000

struct shmprof_threads shmprof_threads = {
    .is_watched = true, .lanes_used = 1, .states = {LANE_TAKEN}};

/* The thread that changes a lane's state to LANE_TAKEN owns its entry here. Every release store to
 * a lane's state pairs with change_state and with the load in start_in_shared_lane. */
static struct lane_owner {
    pthread_mutex_t while_alive;
    thread_routine *routine;
    void *argument;
    uint64_t signals;
} owners[SHMPROF_LANES];

static bool hosts_lanes(void) {
    return shmprof_linked_record.flags & SHMPROF_LINKED_HOSTS_LANES &&
           !load_acquire(&shmprof_threads.is_closed); /* pairs with close_lanes */
}

/* Runs `action` under the lock. With no state there is no region, and nothing to do. */
static bool with_process(bool (*action)(struct shmprof_process *, uint32_t), uint32_t argument,
                         uint64_t wait_ms) {
    struct shmprof_process *process = shmprof_process_get();
    if (!process)
        return true;
    bool is_done = shmprof_lock_within(process, wait_ms);
    if (is_done) {
        is_done = action(process, argument);
        shmprof_unlock(process);
    }
    shmprof_process_put();
    return is_done;
}

static bool publish(struct shmprof_process *process, UNUSED uint32_t unused) {
    shmprof_threads_publish(process);
    return true;
}

static bool change_state(uint32_t lane, uint8_t from, uint8_t to) {
    return load_relaxed(&shmprof_threads.states[lane]) == from &&
           compare_swap(&shmprof_threads.states[lane], &from, to);
}

static bool take_over(uint32_t lane) {
    if (change_state(lane, LANE_FREE, LANE_TAKEN))
        return true;
    if (!change_state(lane, LANE_RUNNING, LANE_TAKEN))
        return false;
    pthread_mutex_t *mutex = &owners[lane].while_alive;
    if (pthread_mutex_trylock(mutex) != EOWNERDEAD) {
        store_release(&shmprof_threads.states[lane], LANE_RUNNING);
        return false;
    }
    pthread_mutex_consistent(mutex);
    pthread_mutex_unlock(mutex);
    return true;
}

/* Raise lanes_used before locking. An attach then either sees the new lane through lanes_used(), or
 * finishes before we get the lock. */
static bool open_lane(uint32_t lane) {
    uint32_t used = load_relaxed(&shmprof_threads.lanes_used);
    while (used <= lane && !compare_swap(&shmprof_threads.lanes_used, &used, lane + 1))
        continue;
    if (with_process(shmprof_threads_ready_lanes, lane + 1, LOCK_WAIT_MS))
        return true;
    store_release(&shmprof_threads.states[lane], LANE_UNUSED);
    return false;
}

/* Returns a lane in the state LANE_TAKEN, or SHMPROF_LANES. */
static uint32_t take_lane(void) {
    for (uint32_t lane = 0; lane < SHMPROF_LANES; lane++) {
        if (take_over(lane))
            return lane;
        if (change_state(lane, LANE_UNUSED, LANE_TAKEN))
            return open_lane(lane) ? lane : SHMPROF_LANES;
    }
    return SHMPROF_LANES;
}

/* False if the thread's attributes gave it a signal mask of its own. Our mask differs from a full
 * one because it leaves SIGSYS alone. The signals that libc reserves are not compared. */
static bool has_inherited_signals(const struct lane_owner *owner) {
    uint64_t compared =
        (BLOCKABLE_SIGNALS | SIGNAL_BIT(SIGSYS)) & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
    return !((sys_block_signals(0) ^ (owner->signals | BLOCKABLE_SIGNALS)) & compared);
}

static void *begin(void *argument) {
    struct lane_owner *owner = argument;
    thread_routine *routine = owner->routine;
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    /* Without robust mutexes, the lane stays taken for good. */
    if (pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST) == 0 &&
        pthread_mutex_init(&owner->while_alive, &robust) == 0 &&
        pthread_mutex_lock(&owner->while_alive) == 0)
        store_release(&shmprof_threads.states[owner - owners], LANE_RUNNING);
    if (has_inherited_signals(owner))
        sys_restore_signals(owner->signals);
    return routine(owner->argument);
}

static int create(const struct shmprof_start *start, thread_routine *routine, void *argument) {
    return start->posix ? start->posix(start->thread, start->attributes, routine, argument)
                        : start->c11(start->thread, routine, argument);
}

/* Some libraries have a thrd_create of their own, for which 1 means success. */
static bool has_failed(const struct shmprof_start *start, int result) {
    return result != 0 && (start->posix || result != 1);
}

/* The exchange pairs with shmprof_threads_publish. `is_published` only avoids repeated work. */
static void note_crowding(void) {
    static bool is_published;
    if (!__atomic_exchange_n(&shmprof_threads.is_crowded, true, __ATOMIC_SEQ_CST) ||
        !load_relaxed(&is_published))
        store_release(&is_published, with_process(publish, 0, LOCK_WAIT_MS));
}

/* Threads beyond the last lane are spread over those in use, so that few run in one at a time. */
static int start_in_shared_lane(const struct shmprof_start *start, uint32_t own_lane) {
    uint32_t lane = (uint32_t)(load_relaxed(&shmprof_threads.started) % SHMPROF_LANES);
    note_crowding();
    if (load_acquire(&shmprof_threads.states[lane]) == LANE_RUNNING)
        shmprof_lane_enter(lane);
    int result = create(start, start->routine, start->argument);
    shmprof_lane_enter(own_lane);
    return result;
}

static int start_in_lane(const struct shmprof_start *start, uint32_t lane, uint32_t own_lane) {
    struct lane_owner *owner = &owners[lane];
    owner->routine = start->routine;
    owner->argument = start->argument;
    uint64_t signals = owner->signals = sys_block_signals(BLOCKABLE_SIGNALS);
    if (!shmprof_lane_enter(lane))
        note_crowding();
    int result = create(start, begin, owner);
    shmprof_lane_enter(own_lane);
    sys_restore_signals(signals);
    if (has_failed(start, result))
        store_release(&shmprof_threads.states[lane], LANE_FREE);
    return result;
}

int shmprof_start_thread(const struct shmprof_start *start) {
    /* The thread of SHMPROF_RETRY runs none of the program's code. */
    if (start->argument && start->argument == load_acquire(&shmprof_self.process))
        return create(start, start->routine, start->argument);

    /* If the lock is busy, its holder is attaching or forking, and publishes when it is done. */
    uint64_t started = fetch_add(&shmprof_threads.started, 1) + 1;
    if (!(started & (started - 1)))
        with_process(publish, 0, 0);

    uint32_t own_lane = hosts_lanes() ? shmprof_lane_now() : SHMPROF_LANES;
    if (own_lane == SHMPROF_LANES)
        return create(start, start->routine, start->argument);
    uint32_t lane = take_lane();
    return lane < SHMPROF_LANES ? start_in_lane(start, lane, own_lane)
                                : start_in_shared_lane(start, own_lane);
}

/* The lock is held between our fork handlers, and a new lane needs it. Registering ours before any
 * library's ensures that no handler that could start a thread runs between them. */
static void before_any_constructor(void) {
    if (hosts_lanes())
        shmprof_fork_register();
}

static void (*const early)(void)
    __attribute__((section(".preinit_array"), used)) = before_any_constructor;
