/* The largest page that a kernel for this machine can have, as text for the assembler. */
#ifdef __aarch64__
#define SHMPROF_LARGEST_PAGE "65536"
#else
#define SHMPROF_LARGEST_PAGE "4096"
#endif
