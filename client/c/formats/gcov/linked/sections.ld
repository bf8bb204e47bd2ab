/* For bfd and lld: GCC's counters by kind, each behind its boundary from module.c. */
SECTIONS {
    .shmprof.gcov (NOLOAD) : {
        KEEP(*(.bss.__gcov0)) *(.bss.__gcov0.*)
        KEEP(*(.bss.__gcov1)) *(.bss.__gcov1.*)
        KEEP(*(.bss.__gcov2)) *(.bss.__gcov2.*)
        KEEP(*(.bss.__gcov3)) *(.bss.__gcov3.*)
        KEEP(*(.bss.__gcov4)) *(.bss.__gcov4.*)
        KEEP(*(.bss.__gcov5)) *(.bss.__gcov5.*)
        KEEP(*(.bss.__gcov6)) *(.bss.__gcov6.*)
        KEEP(*(.bss.__gcov7)) *(.bss.__gcov7.*)
        KEEP(*(.bss.__gcov8)) *(.bss.__gcov8.*)
        KEEP(*(.bss.__gcov9)) *(.bss.__gcov9.*)
        KEEP(*(.bss.__gcovA))
    }
}
INSERT BEFORE .bss;
