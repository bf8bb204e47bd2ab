/* Does what each line of standard input says, and answers with one number. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <sched.h>
#include <shmprof.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "seccomp.h"

int __llvm_profile_dump(void);
int __llvm_profile_write_file(void);
void __llvm_profile_reset_counters(void);
void __llvm_profile_set_filename(const char *);
void __gcov_dump(void);
void __gcov_reset(void);

static volatile long sink;
static void *plugins[8];

__attribute__((noinline)) void handler(void) {
    sink++;
}

__attribute__((noinline)) void setup(void) {
    sink--;
}

__attribute__((noinline)) void dispatch(void (*volatile target)(void)) {
    target();
}

static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

static long wait_for(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return -errno;
    return status;
}

static long set_limit(int resource, rlim_t value) {
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = value;
    return setrlimit(resource, &limit);
}

static long attach_file(const char *path, int as_memory) {
    int fd = open(path, O_RDWR), result;
    struct stat status;
    fstat(fd, &status);
    if (as_memory) {
        void *memory = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, as_memory, fd, 0);
        result = shmprof_attach_memory(memory, status.st_size);
        munmap(memory, status.st_size);
    } else {
        result = shmprof_attach_region(fd);
    }
    close(fd);
    return result;
}

static long call_plugin(void *plugin, long times) {
    void (*work)(void) = (void (*)(void))dlsym(plugin, "plugin_work");
    while (times--)
        work();
    return 0;
}

static long spawn(char *command, int use_vfork) {
    char *arguments[] = {"/bin/sh", "-c", command, NULL};
    pid_t child;
    if (!use_vfork) {
        posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ);
    } else if ((child = vfork()) == 0) {
        execv(arguments[0], arguments);
        _exit(127);
    }
    return wait_for(child);
}

static long obey(char *line);

/* Runs commands that are separated by commas. */
static long obey_all(char *commands) {
    long result = 0;
    for (char *command; (command = strsep(&commands, ","));)
        result = obey(command);
    return result;
}

static long children(long count, char *commands) {
    long failures = 0;
    pid_t started[count];
    for (long i = 0; i < count; i++)
        if ((started[i] = fork()) == 0)
            _exit(obey_all(commands) < 0);
    for (long i = 0; i < count; i++)
        failures += wait_for(started[i]) != 0;
    return failures;
}

/* A server that forks for each request, and has at most `width` children at a time. */
static long serve(long count, char *rest) {
    long width = strtol(rest, &rest, 10), running = 0, failures = 0;
    while (count || running) {
        int status;
        if (count && running < width) {
            pid_t child = fork();
            if (child == 0)
                _exit(obey_all(rest + 1) < 0);
            failures += child < 0;
            running += child > 0;
            count--;
        } else if (wait(&status) > 0) {
            failures += status != 0;
            running--;
        }
    }
    return failures;
}

#define ON(word, result)                                                                           \
    if (!strcmp(command, word))                                                                    \
    return (result)

#define TIMES(count, action)                                                                       \
    ({                                                                                             \
        for (long left = count; left > 0; left--)                                                  \
            action;                                                                                \
        0;                                                                                         \
    })

#ifdef CREW
#include "crew.h"
#endif

static long obey(char *line) {
    char *command = strsep(&line, " "), *rest = NULL;
    long number = line ? strtol(line, &rest, 10) : 0;
    rest += rest && *rest;
    pthread_t thread;
    pid_t child;

    ON("work", TIMES(number, handler()));
    ON("setup", (setup(), 0));
    ON("hot", TIMES(number, dispatch(handler)));
    ON("cold", TIMES(number, dispatch(setup)));
    ON("pid", getpid());
    ON("thread", pthread_create(&thread, NULL, idle, NULL));

    ON("attach", shmprof_attach(line));
    ON("attach_fd", shmprof_attach_fd(number));
    ON("attach_region", attach_file(line, 0));
    ON("attach_memory", attach_file(line, MAP_SHARED));
    ON("attach_private", attach_file(line, MAP_PRIVATE));
    ON("connect", shmprof_connect(line));
    ON("detach", shmprof_detach());
    ON("status", shmprof_status());
    ON("size", shmprof_region_size());
    ON("name", shmprof_describe(line, NULL));
    ON("labels", shmprof_describe(NULL, line));
    ON("errno_kept", (errno = 77, shmprof_attach(line), errno == 77));

#if defined __clang__ && !defined GCOV
    ON("dump", __llvm_profile_dump());
    ON("write_file", __llvm_profile_write_file());
    ON("reset", (__llvm_profile_reset_counters(), 0));
    ON("set_filename", (__llvm_profile_set_filename(line), 0));
#else
    ON("dump", (__gcov_dump(), 0));
    ON("reset", (__gcov_reset(), 0));
#endif
    ON("abort", (abort(), 0));
    ON("_exit", (_exit(number), 0));
    ON("exit", (exit(number), 0));

    ON("children", children(number, rest));
    ON("serve", serve(number, rest));
    ON("serially", TIMES(number, children(1, strdupa(rest))));
    /* The child takes over the conversation. The parent waits for it, or leaves. */
    ON("fork", (child = fork()) ? wait_for(child) : getpid());
    ON("daemonise", fork() ? (_exit(0), 0) : getpid());
    ON("exec", execl(line, line, NULL));
    ON("spawn", spawn(line, 0));
    ON("vfork", spawn(line, 1));

    ON("close_all", TIMES(1021, close(left + 2)));
    ON("reuse_all", TIMES(100, dup2(1, left + 2)));
    ON("pause", pause());
    ON("new_pid_namespace", unshare(CLONE_NEWPID));
    ON("clearenv", clearenv());
    ON("setenv", setenv(line, "1", 1));
    ON("chroot", chroot(line) || chdir("/") ? -errno : 0);
    ON("setuid", setgroups(0, NULL) || setgid(number) || setuid(number) ? -errno : 0);
    ON("limit_files", set_limit(RLIMIT_NOFILE, number));
    ON("limit_file_size", set_limit(RLIMIT_FSIZE, number));
    ON("limit_memory", set_limit(RLIMIT_AS, number));
    ON("allow_only", filter_calls(line, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS));
    ON("deny", filter_calls(line, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW));
    ON("die_at", filter_calls(line, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW));

    ON("load", (plugins[number] = dlopen(rest, RTLD_NOW)) ? 0 : -1);
    ON("unload", dlclose(plugins[number]));
    ON("call", call_plugin(plugins[number], atol(rest)));
    ON("dispatch", TIMES(atol(rest), dispatch(dlsym(plugins[number], "plugin_work"))));
#ifdef CREW
    CREW_COMMANDS;
#endif
    fprintf(stderr, "unknown command %s\n", command);
    exit(99);
}

int main(int argc, char **argv) {
    if (argc > 1)
        return obey_all(argv[1]) < 0;
    /* Unbuffered, so that a child or a new image finds the next line still unread. */
    for (char line[4096], *end = line; read(0, end, 1) == 1;) {
        if (*end++ != '\n')
            continue;
        end[-1] = '\0';
        end = line;
        char answer[32];
        if (write(1, answer, sprintf(answer, "%ld\n", obey(line))) < 0)
            return 98;
    }
    return 0;
}
