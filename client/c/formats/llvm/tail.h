/* An empty, page-aligned piece of LLVM's counter and bitmap sections. Linked after every
 * instrumented object, it makes each start and end on page boundaries. "R" keeps it through
 * --gc-sections.
 *
 * lld and mold put what LTO generates after all native objects, so for them `shmprof cc` compiles
 * this file to ThinLTO bitcode and links it as well. */
#include "../../core/page.h"

__asm__(".pushsection __llvm_prf_cnts,\"awR\",%progbits\n"
        ".balign " SHMPROF_LARGEST_PAGE "\n"
        ".popsection\n"
        ".pushsection __llvm_prf_bits,\"awR\",%progbits\n"
        ".balign " SHMPROF_LARGEST_PAGE "\n"
        ".popsection");
