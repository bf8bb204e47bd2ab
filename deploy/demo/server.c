/* A server that answers one request for each line of its input, and attaches when it is told to. */
#include <shmprof.h>
#include <stdio.h>
#include <string.h>

static const char *handle_get(void) {
    return "value";
}

static const char *handle_set(void) {
    return "stored";
}

static const char *handle_attach(const char *socket_path) {
    int result = shmprof_attach(socket_path);
    return result == 0 ? "attached" : strerror(-result);
}

int main(void) {
    for (char line[128], path[128]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (sscanf(line, "attach %127s", path) == 1)
            puts(handle_attach(path));
        else
            puts(line[0] == 's' ? handle_set() : handle_get());
    }
    return 0;
}
