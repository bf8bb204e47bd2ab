/* Code that points GS at data of its own, as Wine and some WebAssembly runtimes do. It is a plugin,
 * or with -DMAIN a program. -DWAY chooses the one trace that this leaves in its code. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>

static long data[2] = {0, 42};

void plugin_work(void) {
#if WAY == 1
    __asm__ volatile("wrgsbase %0" : : "r"(data));
#elif WAY == 2
    syscall(SYS_arch_prctl, 0x1001, data);
#else
    static volatile long set_gs = 0x1001;
    long value;
    syscall(SYS_arch_prctl, set_gs, data);
    __asm__ volatile("mov %%gs:8, %0" : "=r"(value));
    if (value != data[1])
        _exit(1);
#endif
}

#ifdef MAIN
int main(void) {
    plugin_work();
    plugin_work();
    return 0;
}
#endif
