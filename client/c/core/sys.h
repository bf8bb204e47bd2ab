/* Raw system calls and memory helpers. A program may have hooked libc with instrumented code, so
 * the library calls the kernel itself. Results are the kernel's: a value, or -errno. */
#ifndef SHMPROF_SYS_H
#define SHMPROF_SYS_H

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define UNUSED __attribute__((unused))
#define WEAK __attribute__((weak, visibility("hidden")))

/* From linux/futex.h, which musl toolchains do not have. */
#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129
#define FUTEX_WAKE_OP_PRIVATE 133
#define FUTEX_OP_ADD_ZERO (1 << 28)

extern char __libc_single_threaded __attribute__((weak));

#define load_relaxed(at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define load_acquire(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define store_release(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define fetch_add(at, value) __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST)
#define set_bits(at, bits) __atomic_fetch_or(at, bits, __ATOMIC_SEQ_CST)
#define compare_swap(at, expected, value)                                                          \
    __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

/* Atomically raises *at to at least `value`, and returns what it held before. */
static inline uint64_t fetch_max(uint64_t *at, uint64_t value) {
    uint64_t before = load_relaxed(at);
    while (before < value && !compare_swap(at, &before, value))
        continue;
    return before;
}

static inline long sys_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
#error "libshmprof supports x86-64 and aarch64"
#endif
}

#define SYS_PADDED(number, a, b, c, d, e, f, ...)                                                  \
    sys_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(name, ...) SYS_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

static inline void sys_close(int fd) {
    if (fd >= 0)
        sys(close, fd);
}

#define MILLISECONDS(ms) (&(struct timespec){(long)(ms) / 1000, (long)(ms) % 1000 * 1000000})

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number) - 1))

/* Not SIGSYS, which a sandbox may handle and which kills when it is blocked. Not 32 to 34 either:
 * libc sends those to every thread for setuid and the like, and waits for the answers. */
#define BLOCKABLE_SIGNALS (~(SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(32) | SIGNAL_BIT(33) | SIGNAL_BIT(34)))

/* Returns the mask from before. */
static inline uint64_t sys_block_signals(uint64_t signals) {
    uint64_t before = 0;
    sys(rt_sigprocmask, SIG_BLOCK, &signals, &before, sizeof signals);
    return before;
}

static inline void sys_restore_signals(uint64_t mask) {
    sys(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

static inline long sys_map_shared(void *at, size_t size, int fd, uint64_t offset) {
    return sys(mmap, at, size, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), fd,
               offset);
}

/* Zeroed memory, or NULL. sharing is MAP_PRIVATE or MAP_SHARED. */
static inline void *sys_allocate(size_t size, int sharing) {
    long at = sys(mmap, 0, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    return at < 0 ? NULL : (void *)at;
}

static inline void sys_free(void *at, size_t size) {
    if (at)
        sys(munmap, at, size);
}

/* Keeps huge pages, read-ahead and core dumps from filling the holes of a mapping. */
static inline void sys_keep_sparse(void *at, size_t size) {
    sys(madvise, at, size, MADV_NOHUGEPAGE);
    sys(madvise, at, size, MADV_RANDOM);
    sys(madvise, at, size, MADV_DONTDUMP);
}

static inline uint64_t round_up(uint64_t size, uint64_t unit) {
    return (size + unit - 1) & ~(unit - 1);
}

static inline size_t distance(const volatile void *from, const volatile void *to) {
    return (uintptr_t)to - (uintptr_t)from;
}

static inline uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* Also true for a zombie, and if a filter denies the call. Unlike kill, this is one of the calls
 * that docs/sandboxes.md has always asked a filter to allow at a fork. */
static inline bool sys_may_exist(uint32_t pid) {
    return sys(prlimit64, pid, 0, NULL, NULL) != -ESRCH;
}

/* The empty asm statements keep compilers from turning these loops into calls to libc. */
static inline void copy_bytes(void *to, const void *from, size_t size) {
    size_t done = 0;
    for (; done + 8 <= size; done += 8) {
        __builtin_memcpy((char *)to + done, (const char *)from + done, 8);
        __asm__("" : "+r"(done));
    }
    for (; done < size; done++) {
        ((char *)to)[done] = ((const char *)from)[done];
        __asm__("" : "+r"(done));
    }
}

/* Writes only to words that are not zero yet, so that clean pages stay clean. */
static inline void zero_words(void *at, size_t size) {
    volatile uint64_t *words = at;
    for (size_t i = 0; i < size / 8; i++)
        if (words[i])
            words[i] = 0;
}

static inline bool same_bytes(const void *a, const void *b, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const char *)a)[i] != ((const char *)b)[i])
            return false;
    return true;
}

#endif
