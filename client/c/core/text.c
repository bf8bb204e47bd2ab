#include "core/text.h"

#include "core/state.h"

extern char **environ;

size_t shmprof_length(const char *text) {
    size_t length = 0;
    while (((const volatile char *)text)[length])
        length++;
    return length;
}

bool shmprof_equal(const char *a, const char *b) {
    return same_bytes(a, b, shmprof_length(a) + 1);
}

bool shmprof_append(char *buffer, size_t size, const char *text) {
    size_t used = shmprof_length(buffer), length = shmprof_length(text);
    if (used + length >= size)
        return false;
    copy_bytes(buffer + used, text, length + 1);
    return true;
}

bool shmprof_append_number(char *buffer, size_t size, uint64_t number) {
    char digits[21], *first = digits + sizeof digits - 1;
    *first = '\0';
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return shmprof_append(buffer, size, first);
}

bool shmprof_copy_path(char *buffer, size_t size, const char *path) {
    if (path[0] != '/' && sys(getcwd, buffer, size) > 0 && buffer[0] == '/' &&
        shmprof_append(buffer, size, "/") && shmprof_append(buffer, size, path))
        return true;
    buffer[0] = '\0';
    return shmprof_append(buffer, size, path);
}

bool shmprof_parse_number(const char **text, uint64_t *number) {
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (uint64_t)(**text - '0'), number))
            return false;
    return *text != start;
}

uint64_t shmprof_parse_seconds(const char *text) {
    uint64_t total = 0;
    if (*text != '.' && (!shmprof_parse_number(&text, &total) || total > UINT32_MAX))
        return 0;
    total *= 1000;
    if (*text == '.')
        for (uint64_t unit = 100; *++text >= '0' && *text <= '9'; unit /= 10)
            total += unit * (uint64_t)(*text - '0');
    return *text ? 0 : total;
}

/* glibc's loader may call an instrumented malloc before `environ` is set. The first stack has the
 * number of arguments, the arguments, and then the environment. */
extern uintptr_t *__libc_stack_end __attribute__((weak));

static char **environment(void) {
    if (environ || shmprof_self.start || !&__libc_stack_end || !__libc_stack_end)
        return environ;
    return (char **)__libc_stack_end + *__libc_stack_end + 2;
}

const char *shmprof_getenv(const char *name) {
    size_t length = shmprof_length(name);
    for (char **item = environment(); item && *item; item++)
        if (same_bytes(name, *item, length) && (*item)[length] == '=')
            return (*item)[length + 1] ? *item + length + 1 : NULL;
    return NULL;
}
