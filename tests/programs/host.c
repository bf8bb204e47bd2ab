/* Loads a plugin argv[2] times and calls it once each time. Prints what it has mapped and open. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void report(void) {
    long pages = 0, open_files = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%ld", &pages) != 1)
        exit(2);
    fclose(file);
    for (int fd = 0; fd < 1024; fd++)
        open_files += fcntl(fd, F_GETFD) >= 0;
    printf("%ld %ld\n", pages, open_files);
    fflush(stdout);
}

int main(int argc, char **argv) {
    printf("pages files\n");
    for (int round = 1; argc > 2 && round <= atoi(argv[2]); round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "plugin_work"))();
        dlclose(plugin);
        if (round == 2 || round == atoi(argv[2]))
            report();
    }
    /* No handler of an unloaded plugin may be left behind. */
    int status = 1;
    if (fork() == 0)
        _exit(0);
    wait(&status);
    return status != 0;
}
