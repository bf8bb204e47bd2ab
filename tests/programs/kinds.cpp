// Something for every kind of counter: virtual calls, copies, conditions, and code that never runs.
// It does half its work, then what its environment says, then the rest, and may then be killed.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <shmprof.h>
#include <unistd.h>

extern "C" int __llvm_profile_write_file();
extern "C" void __llvm_profile_reset_counters();
extern "C" void __llvm_profile_set_filename(const char *);

struct Shape {
    virtual long area(long size) const = 0;
    virtual ~Shape() = default;
};

struct Square : Shape {
    long area(long size) const override {
        return size * size;
    }
};

struct Triangle : Shape {
    long area(long size) const override {
        return size * size / 2;
    }
};

struct Line : Shape {
    long area(long) const override {
        return 0;
    }
};

static char from[2048], to[2048];
static int (*volatile outside[])(int) = {abs, isatty};

#define KEPT extern "C" __attribute__((noinline))

KEPT long measure(const Shape &shape, long size) {
    return shape.area(size);
}

KEPT int copy(size_t size) {
    memcpy(to, from, size);
    return to[0];
}

KEPT int decide(bool a, bool b, bool c) {
    if ((a && b) || c)
        return 1;
    return 0;
}

KEPT long never(long value) {
    return value > 3 ? value : -value;
}

KEPT long first_half(long rounds) {
    long sum = 0;
    for (long i = 0; i < rounds; i++) {
        sum += i % 10 ? measure(Square(), i) : measure(Triangle(), i);
        sum += decide(i & 1, i & 2, false) + copy(i % 4 ? 8 : 0);
    }
    return sum;
}

KEPT long second_half(long rounds) {
    long sum = 0;
    for (long i = 0; i < rounds; i++) {
        sum += i % 50 ? measure(Square(), i) : measure(Line(), i);
        sum += decide(false, true, i & 1) + copy(i % 3 ? 8 : i % 1100) + outside[i % 3 == 0](99);
    }
    return sum;
}

// The same code runs whatever it is told, so that every run has the same profile.
extern "C" __attribute__((no_profile_instrument_function, noinline)) void *idle(void *) {
    for (;;)
        pause();
}

extern "C" __attribute__((no_profile_instrument_function, noinline)) void midway() {
    pthread_t thread;
    if (getenv("BESIDE_THREAD"))
        pthread_create(&thread, nullptr, idle, nullptr);
    if (getenv("ATTACH_TO") && shmprof_attach(getenv("ATTACH_TO")))
        abort();
    if (getenv("SWITCH_TO") && shmprof_describe(getenv("SWITCH_TO"), nullptr))
        abort();
    if (getenv("FORK") && fork())
        idle(nullptr);
    if (getenv("NEXT_FILE")) {
        __llvm_profile_write_file();
        __llvm_profile_set_filename(getenv("NEXT_FILE"));
        __llvm_profile_reset_counters();
    }
}

extern "C" __attribute__((no_profile_instrument_function, noinline)) void finish() {
    if (getenv("KILLED"))
        raise(SIGKILL);
    if (getenv("FORK")) {
        printf("%d\n", getpid());
        fflush(stdout);
        idle(nullptr);
    }
}

int main(int argc, char **argv) {
    atexit(finish);
    long rounds = argc > 1 ? atol(argv[1]) : 20000, sum = first_half(rounds);
    midway();
    printf("%ld\n", sum + second_half(rounds));
}
