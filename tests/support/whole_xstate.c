/* Preloaded into user-mode Linux. Before 6.13 it restores a process's vector registers from a
 * buffer of a fixed size. The host refuses one that is shorter than its processor's state, as it is
 * where that has AMX. So this pads the buffer with zeros, and the host ignores any excess. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <linux/ptrace.h>
#include <string.h>
#include <sys/uio.h>

static long (*real_ptrace)(int request, int pid, void *address, void *data);

__attribute__((constructor)) static void find_ptrace(void) {
    real_ptrace = dlsym(RTLD_NEXT, "ptrace");
}

long ptrace(int request, int pid, void *address, void *data) {
    static char padded[1 << 16]; /* the guest has one processor, and its kernel is not preempted */
    const struct iovec *given = data;
    if (request != PTRACE_SETREGSET || (long)address != NT_X86_XSTATE ||
        given->iov_len > sizeof padded)
        return real_ptrace(request, pid, address, data);
    memcpy(padded, given->iov_base, given->iov_len);
    return real_ptrace(request, pid, address, &(struct iovec){padded, sizeof padded});
}
