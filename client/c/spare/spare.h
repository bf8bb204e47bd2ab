/* An empty note that a linker gives a program header of its own. After the link,
 * client/shmprof/elf/appending.py makes that header load the build's map. Linkers start a new
 * header for a note whose alignment or permissions differ from those of the other notes. Its
 * name does not start with .note, since the assembler wants such a section to be read-only. */
#ifndef SHMPROF_SPARE_H
#define SHMPROF_SPARE_H

#define SHMPROF_DEFINE_SPARE(flags, alignment)                                                     \
    __asm__(".pushsection .spare.shmprof.map,\"" flags "R\",%note\n"                               \
            ".balign " #alignment "\n"                                                             \
            ".long 8, 0, 0\n"                                                                      \
            ".asciz \"shmprof\"\n"                                                                 \
            ".popsection")

#endif
