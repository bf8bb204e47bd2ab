/* For bfd and lld: clang's gcov counters, between the bounds from module.c. */
SECTIONS {
    .shmprof.gcov (NOLOAD) : {
        KEEP(*(.bss.__llvm_gcov_ct)) *(.bss.__llvm_gcov_ctr*) KEEP(*(.bss.__llvm_gcov_cts))
    }
}
INSERT BEFORE .bss;
