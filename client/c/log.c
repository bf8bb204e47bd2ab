#include "log.h"

#include <stdarg.h>
#include <time.h>

#include "text.h"

/* A closed pipe or a file size limit raises a signal, which must not reach the program. */
static void write_quietly(long fd, const char *line, size_t length) {
    uint64_t before = sys_block_signals(SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ));
    long result = sys(write, fd, line, length);
    if (result == -EPIPE || result == -EFBIG) {
        uint64_t raised = SIGNAL_BIT(result == -EPIPE ? SIGPIPE : SIGXFSZ);
        sys(rt_sigtimedwait, &raised, NULL, &((struct timespec){0, 0}), sizeof raised);
    }
    sys_restore_signals(before);
}

static void write_line(const char *destination, const char *line, size_t length) {
    if (shmprof_equal(destination, "stderr")) {
        write_quietly(2, line, length);
        return;
    }
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    long fd = sys(openat, AT_FDCWD, destination, flags, 0666);
    if (fd >= 0) {
        write_quietly(fd, line, length);
        sys_close((int)fd);
    }
}

void shmprof_log(const struct shmprof_process *process, const char *format, ...) {
    char *last_line = load_acquire(&process->last_line);
    if (!process->log[0] && !last_line)
        return;
    char line[SHMPROF_LINE_SIZE];
    line[0] = '\0';
    shmprof_append(line, sizeof line, "shmprof[");
    shmprof_append_number(line, sizeof line, (uint64_t)sys(getpid, 0));
    shmprof_append(line, sizeof line, "]: ");
    size_t prefix = shmprof_length(line);

    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            shmprof_append(line, sizeof line, (char[]){*format, '\0'});
        } else if (*++format == 's') {
            if (!shmprof_append(line, sizeof line, va_arg(arguments, const char *)))
                shmprof_append(line, sizeof line, "...");
        } else {
            format++;
            shmprof_append_number(line, sizeof line, va_arg(arguments, unsigned long));
        }
    }
    va_end(arguments);

    /* Paths and the daemon's words must not steer a terminal or forge a line. */
    size_t length = shmprof_length(line);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
            line[i] = '?';
    if (last_line)
        copy_bytes(last_line, line + prefix, length - prefix + 1);
    line[length] = '\n';
    if (process->log[0])
        write_line(process->log, line, length + 1);
}
