/* The driver's commands for threads. All threads call `toil`, so they race wherever they can. */
#include <sys/syscall.h>

#define MOST_THREADS 1000
#define GET_GS 0x1004

/* The else branches never run, and their counts are differences that a race makes nonzero. */
__attribute__((noinline)) void toil(void) {
    static volatile int yes = 1;
    if (yes)
        __asm__ volatile("nop");
    else
        abort();
    if (yes)
        __asm__ volatile("nop");
    else
        abort();
}

/* With -DWIDE=N, each call adds one to each of N more counters. */
#ifdef WIDE
#define TEXT(value) #value
#define TEXT_OF(macro) TEXT(macro)
__attribute__((used, retain, section("__llvm_prf_cnts"))) static long wide_counters[WIDE];
static void sweep(void) {
    /* clang-format off */
    __asm__ volatile(".set at, 0\n"
                     ".rept " TEXT_OF(WIDE) "\n"
                     "lock incq wide_counters + at(%rip)\n"
                     ".set at, at + 8\n"
                     ".endr");
    /* clang-format on */
}
#else
#define sweep abort
#endif

static void hot_and_cold(void) {
    dispatch(handler);
    dispatch(handler);
    dispatch(setup);
}

static struct {
    void (*task)(void);
    long calls, tally, started, highest_base;
    pthread_barrier_t gate;
    pthread_t threads[MOST_THREADS];
    int is_stopping;
} crew;

static void note_base(void) {
    long base = 0, highest = __atomic_load_n(&crew.highest_base, __ATOMIC_RELAXED);
    syscall(SYS_arch_prctl, GET_GS, &base);
    while (base > highest && !__atomic_compare_exchange_n(&crew.highest_base, &highest, base, 0,
                                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* No thread starts its work before all are there. */
static void *do_task(void *unused) {
    note_base();
    pthread_barrier_wait(&crew.gate);
    for (long i = 0; i < crew.calls; i++)
        crew.task();
    return unused;
}

static void *keep_busy(void *unused) {
    long calls = 1;
    toil();
    pthread_barrier_wait(&crew.gate);
    for (; !__atomic_load_n(&crew.is_stopping, __ATOMIC_RELAXED); calls++)
        toil();
    __atomic_fetch_add(&crew.tally, calls, __ATOMIC_RELAXED);
    return unused;
}

static long start_crew(long threads, void *(*routine)(void *)) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&crew.gate, NULL, threads + 1);
    crew.is_stopping = crew.tally = 0;
    for (crew.started = 0; crew.started < threads; crew.started++)
        if (pthread_create(&crew.threads[crew.started], &small, routine, NULL))
            exit(97);
    pthread_barrier_wait(&crew.gate);
    return 0;
}

static long stop_crew(void) {
    __atomic_store_n(&crew.is_stopping, 1, __ATOMIC_RELAXED);
    while (crew.started)
        pthread_join(crew.threads[--crew.started], NULL);
    return crew.tally;
}

static long together(long threads, long calls, void *task) {
    crew.task = task;
    crew.calls = calls;
    start_crew(threads, do_task);
    return stop_crew();
}

/* As systemd's MemoryDenyWriteExecute does. */
static long deny_writable_code(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/* "together 8 100" has 8 threads make 100 calls each. "busy" goes on until "stop", which answers
 * with the number of calls. */
#define CREW_COMMANDS                                                                              \
    ON("together", together(number, atol(rest), toil));                                            \
    ON("dispatching", together(number, atol(rest), hot_and_cold));                                 \
    ON("sweeping", together(number, 1, sweep));                                                    \
    ON("in_plugin", together(number, atol(rest), dlsym(plugins[0], "plugin_work")));               \
    ON("repeat", TIMES(number, obey_all(strdupa(rest))));                                          \
    ON("busy", start_crew(number, keep_busy));                                                     \
    ON("stop", stop_crew());                                                                       \
    ON("deny_writable_code", deny_writable_code());                                                \
    ON("highest_lane", crew.highest_base / 4096)
