/* For `shmprof flags --threads`, which cannot examine the binary. This record replaces the
 * library's own, and says that LLVM's and GCC's counters are both atomic. */
#include "core/linked.h"

SHMPROF_DEFINE_LINKED(".globl", 3);
