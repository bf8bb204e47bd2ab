#include "core/log.h"

#include <stdarg.h>

#include "core/text.h"
#include "link/pack.h"

/* A closed pipe or a file size limit raises a signal, which must not reach the program. */
static void write_quietly(long fd, const void *bytes, size_t size) {
    uint64_t before = sys_block_signals(SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ));
    long result = sys(write, fd, bytes, size);
    if (result == -EPIPE || result == -EFBIG) {
        uint64_t raised = SIGNAL_BIT(result == -EPIPE ? SIGPIPE : SIGXFSZ);
        sys(rt_sigtimedwait, &raised, NULL, MILLISECONDS(0), sizeof raised);
    }
    sys_restore_signals(before);
}

/* One write with O_APPEND, so that the output of several processes is never interleaved. */
static void append_to_file(const char *path, const void *bytes, size_t size) {
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    long fd = sys(openat, AT_FDCWD, path, flags, 0666);
    if (fd >= 0)
        write_quietly(fd, bytes, size);
    sys_close((int)fd);
}

/* An event is packed around its message, in the line's own buffer, to save stack. */
#define EVENT_HEAD 16
#define EVENT_TAIL 64

static void write_event(const char *path, uint64_t pid, const char *kind, long error, char *message,
                        size_t length) {
    uint8_t head[EVENT_HEAD];
    struct shmprof_packer event = {.buffer = head, .capacity = sizeof head};
    shmprof_pack_map(&event, 4);
    shmprof_pack_word(&event, "message");
    shmprof_pack_bytes_head(&event, length);
    event.buffer = (uint8_t *)message - event.size;
    copy_bytes(event.buffer, head, event.size);
    event.size += length;
    event.capacity = event.size + EVENT_TAIL;
    shmprof_pack_word(&event, "pid");
    shmprof_pack_number(&event, pid);
    shmprof_pack_word(&event, "errno");
    shmprof_pack_number(&event, (uint64_t)-error);
    shmprof_pack_word(&event, "kind");
    shmprof_pack_word(&event, kind);
    append_to_file(path, event.buffer, event.size);
}

int shmprof_log_event(const struct shmprof_process *process, const char *kind, long error,
                      const char *format, ...) {
    char *last_line = load_acquire(&process->last_line); /* pairs with prepare in native.c */
    const char *event_file = kind ? process->event_file : NULL;
    if (!process->log[0] && !last_line && !event_file)
        return (int)error;
    uint64_t pid = (uint64_t)sys(getpid, 0);
    char buffer[EVENT_HEAD + SHMPROF_LINE_SIZE + EVENT_TAIL], *line = buffer + EVENT_HEAD;
    line[0] = '\0';
    shmprof_append(line, SHMPROF_LINE_SIZE, "shmprof[");
    shmprof_append_number(line, SHMPROF_LINE_SIZE, pid);
    shmprof_append(line, SHMPROF_LINE_SIZE, "]: ");
    size_t prefix = shmprof_length(line);

    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            shmprof_append(line, SHMPROF_LINE_SIZE, (char[]){*format, '\0'});
        } else if (*++format == 's') {
            if (!shmprof_append(line, SHMPROF_LINE_SIZE, va_arg(arguments, const char *)))
                shmprof_append(line, SHMPROF_LINE_SIZE, "...");
        } else {
            format++;
            shmprof_append_number(line, SHMPROF_LINE_SIZE, va_arg(arguments, unsigned long));
        }
    }
    va_end(arguments);

    /* Control characters in a path or in the daemon's reply could forge a line of the log, or send
     * commands to a terminal. */
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    size_t message_length = shmprof_length(line + prefix);
    if (error && shmprof_append(line, SHMPROF_LINE_SIZE, " (errno ")) {
        shmprof_append_number(line, SHMPROF_LINE_SIZE, (uint64_t)-error);
        shmprof_append(line, SHMPROF_LINE_SIZE, ")");
    }
    size_t length = shmprof_length(line);
    if (last_line)
        copy_bytes(last_line, line + prefix, length - prefix + 1);
    line[length] = '\n';
    if (shmprof_equal(process->log, "stderr"))
        write_quietly(2, line, length + 1);
    else if (process->log[0])
        append_to_file(process->log, line, length + 1);
    if (event_file)
        write_event(event_file, pid, kind, error, line + prefix, message_length);
    return (int)error;
}
