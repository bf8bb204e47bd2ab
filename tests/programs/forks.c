/* Functions that are running at a fork. The comments name lines for the tests. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;

void step(void) {
    sink++;
}

static void run_program(char *program) {
    if (fork() == 0) {
        step(); /* child arm */
        execl(program, program, "5", NULL);
        _exit(127); /* exec failed */
    } else {
        step(); /* parent arm */
        wait(NULL);
    }
}

void daemonise(void) {
    if (fork())
        exit(0); /* first parent */
    step();      /* first child */
    if (fork())
        exit(0); /* second parent */
    step();      /* second child */
}

void run_tests(void) {
    for (int i = 0; i < 10; i++) {
        if (fork() == 0) {
            step(); /* test */
            return;
        }
        wait(NULL); /* waited */
    }
}

int main(int argc, char **argv) {
    if (argc > 2)
        run_program(argv[2]);
    if (!strcmp(argv[1], "daemonise"))
        daemonise();
    if (!strcmp(argv[1], "tests"))
        run_tests();
    return 0; /* end */
}
