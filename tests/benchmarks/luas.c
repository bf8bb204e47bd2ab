/* Runs the script argv[2] in argv[1] threads at once, each with a Lua of its own. */
#include <pthread.h>
#include <stdlib.h>

#include "lauxlib.h"
#include "lualib.h"

static void *run_script(void *path) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    if (luaL_dofile(lua, path))
        exit(1);
    lua_close(lua);
    return NULL;
}

int main(int argc, char **argv) {
    int count = argc > 2 ? atoi(argv[1]) : 0;
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, run_script, argv[2]);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
